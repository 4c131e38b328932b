"""The construction and the error handling that every command line shares.

An error that the user can correct is one line on standard error. Any other exception is a defect,
and keeps its traceback.
"""

import re
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation

from cyclopts import App, ArgumentCollection, CycloptsError, Group, Parameter

from ermakov.core.errors import InputError
from ermakov.core.version import __version__

MULTIPLE_VALUES = Parameter(consume_multiple=1)  # --option A B C
INTERRUPTED_STATUS = 130  # the shell's convention: 128 + SIGINT


def create_app(name: str, description: str, main: Callable[..., None] | None = None) -> App:
    """Create a command line whose integer parameters reject fractions, in subcommands too.

    Parameters
    ----------
    name, description
        Shown by ``--help``.
    main
        The function to call when no subcommand is given.

    Returns
    -------
    App
        The command line, to be run with `run_app`.
    """
    return App(
        name=name,
        help=description,
        version=__version__,
        default_command=main,
        default_parameter=Parameter(negative=()),
        group_arguments=Group("Arguments", validator=_reject_rounded_integers),
        group_parameters=Group("Parameters", validator=_reject_rounded_integers),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )


def _reject_rounded_integers(arguments: ArgumentCollection) -> None:
    """Raise for a token such as 1.7, which cyclopts rounds. 2.0 and 1e3 are exact, and pass."""
    for argument in arguments:
        values = argument.value if isinstance(argument.value, list | tuple) else [argument.value]
        if not all(type(value) is int for value in values):
            continue
        # One token can be a JSON list, such as "[1, 2]".
        literals = re.findall(r"[\w.+-]+", " ".join(token.value for token in argument.tokens))
        for literal in literals:
            with suppress(InvalidOperation):  # 0x10 and the like, which have no fraction
                if Decimal(literal) != Decimal(literal).to_integral_value():
                    raise CycloptsError(msg=f"{argument.name} must be an integer; got {literal}")


def run_app(app: App, arguments: Sequence[str] | None = None) -> None:
    """Run a command line, and exit with one line of text on invalid input or Ctrl-C.

    The line includes the exception's notes, which state what happened to an output directory.

    Parameters
    ----------
    app
        The result of `create_app`.
    arguments
        The tokens to parse; by default ``sys.argv[1:]``.

    Raises
    ------
    SystemExit
        With status 1 for a parsing error, an `InputError` or an `OSError`, and with status 130
        for Ctrl-C. Every other exception propagates, including a plain `ValueError`.
    """
    try:
        tokens = sys.argv[1:] if arguments is None else arguments
        app(tokens, exit_on_error=False, print_error=False)
    except (CycloptsError, InputError, OSError) as error:
        message = ". ".join([str(error), *getattr(error, "__notes__", [])])
        sys.exit("error: " + " ".join(message.split()))
    except KeyboardInterrupt as interrupt:
        notes = getattr(interrupt, "__notes__", ["Any files already written are kept."])
        print("Stopped.", *notes, file=sys.stderr)
        sys.exit(INTERRUPTED_STATUS)
