"""`python -m loaders`."""

from loaders.bench.cli import main

if __name__ == "__main__":
    main()
