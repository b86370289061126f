"""`python -m lipread_core`, which is how torchrun starts us."""

from lipread_core.cli import main

if __name__ == "__main__":
    main()
