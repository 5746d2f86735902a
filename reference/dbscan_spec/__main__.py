"""The entry point of the ``dbscan-spec`` command."""

import sys


def main() -> None:
    """Run the command line interface, or exit with status 2 if it cannot be imported.

    An uncaught import error would exit with status 1, which is reserved for invalid labels.
    """
    try:
        from dbscan_spec import cli
    except Exception as error:
        print(f"Error: a package is missing or broken: {error}", file=sys.stderr)
        sys.exit(2)
    cli.main(prog_name="dbscan-spec")


if __name__ == "__main__":
    if not sys.flags.safe_path:  # A file in the working directory must not shadow a library.
        del sys.path[0]
    main()
