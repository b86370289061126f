"""The pages, and the widgets that they share. Everything is computed in `lipread_core`."""
