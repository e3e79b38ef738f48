"""`python -m vendsight.cli`, which is what torchrun starts."""

from vendsight.cli.main import main

main()
