import sys

from logitbook.cli import program

sys.exit(program())
