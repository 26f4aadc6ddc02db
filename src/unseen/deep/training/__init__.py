"""One run: its plan, its inputs and its fit."""
