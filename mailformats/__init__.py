"""The formats that mail comes in. The engine's matching and the processors both read with these."""
