"""`verify`: does a live engine's record replay to the signals that it published?"""

import typer

from stream_engine.cli.record import DEFAULT_FOLDER, StateDir, reading_record


def verify(state: StateDir = DEFAULT_FOLDER) -> None:
    """Replay a live engine's journal, and compare with the signals that it recorded.

    Starts at the oldest checkpoint. The engine may be running. Exits with 1 at the first difference.

    \b
    Examples:
      stream-engine verify
      stream-engine verify --state /var/lib/stream-engine
    """
    import msgspec

    with reading_record(state) as record:
        (agreed, difference), (inherited, too_old) = record.verify(), record.not_replayed()
    if inherited:
        print(
            f"{inherited:,} signals are from an earlier version, whose models this one cannot repeat. "
            "They match their checksums, and were not replayed."
        )
    if too_old:
        print(f"{too_old:,} signals are older than the oldest checkpoint, and were not replayed.")
    if difference is None:
        print(f"No difference in {agreed:,} signals.")
        return
    print(f"First difference, after {agreed:,} signals that agree:")
    for side, signal in difference._asdict().items():
        print(f"  {side}: {msgspec.json.encode(signal).decode() if signal else 'no signal'}")
    print("Signals repeat bit for bit only on the version and kind of CPU that made them.")
    raise typer.Exit(1)
