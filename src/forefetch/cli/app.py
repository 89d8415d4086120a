"""The command table, and the one place where errors become exit statuses."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from forefetch import __version__
from forefetch.cli.config import ConfigFile, listen_by_environment
from forefetch.errors import ForefetchError, UsageError

# Each command's module is loaded only when it is run.
COMMANDS = {
    "demo": ("sites", "Generate a small site and its log, and analyse them."),
    "analyze": ("sites", "Say whether prefetching pays; write a report and a model."),
    "export": ("sites", "Write browser prefetch rules for a web server or static host."),
    "check": ("checking", "Say whether the rules work on the live site, and how to mend what does not."),
    "measure": ("sites", "Say what the rules fetched, and how much faster pages are with them."),
    "warm": ("caches", "Fill an existing cache, once or following the live log."),
    "serve": ("caches", "Run a caching proxy that predicts and prefetches."),
    "train": ("models", "Build or update a model, from logs of any size."),
    "predict": ("models", "Guess what follows the given URLs."),
    "routes": ("models", "List the site's URL patterns, and whether each is safe to fetch early."),
    "parse": ("models", "Turn logs into one table."),
    "cases": ("research", "List the rules of the form: after these URLs comes that one."),
    "habits": ("research", "List each visitor's habits and current interests."),
    "evaluate": ("research", "Score predictors on held-out requests."),
    "simulate": ("caches", "Replay held-out requests through cache policies."),
}

app = App(
    name="forefetch",
    version=__version__,
    help="Learn from access logs what visitors request next, and fetch it ahead.",
    config=[ConfigFile(COMMANDS), listen_by_environment],
    default_parameter=Parameter(negative=""),
)
for position, (name, (module, summary)) in enumerate(COMMANDS.items()):
    app.command(f"forefetch.cli.{module}:{name}", name=name, help=summary, sort_key=position)


def main(arguments: Sequence[str] | None = None) -> None:
    # Our matrices are small, and the idle threads of NumPy's library would spin on the cores that we use.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
        if command not in (app.help_print, app.version_print):
            from forefetch.cli.output import show_messages

            show_messages()
            # Importing Numba makes many lasting objects; scanning them is a tenth of a short run.
            atexit.register(gc.freeze)
            if command.__name__ not in ("serve", "warm"):
                gc.set_threshold(100_000)
        command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except (CycloptsError, UsageError) as error:
        _fail(str(error), 2)
    except ForefetchError as error:
        _fail(str(error), 1)
    except BrokenPipeError:
        # The reader has gone, as after `| head`; keep Python from reporting it again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.", 1)
    except UnicodeEncodeError as error:
        _fail(f"{error.object[:200]!r} is not valid UTF-8.", 2)
    except MemoryError:
        _fail("Out of memory; choose less of the log with --since, or use analyze or train, which stream.", 1)
    except KeyboardInterrupt:
        _fail("Interrupted.", 1)


def _fail(message: str, status: int) -> None:
    from forefetch.report.figures import printable

    print("forefetch:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    sys.exit(status)
