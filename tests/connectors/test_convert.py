import subprocess
import sys

from stream_connectors.files.reader import TickReader
from stream_connectors.files.writing import write_ticks
from tests.support import COMMAND, run_command

VENDOR = """Datum;Ticker;Kurs;Note
02.01.2024 09:00;=1+1;1.234,5;x
02.01.2024 09:01;B;oops;y
03.01.2024 09:00;B;7,25;z
"""


def test_convert_prints_ticks_and_says_how_it_read_them():
    done = run_command("convert", "-", "--tz", "Europe/Berlin", input=VENDOR)
    assert done.stdout.splitlines() == [
        "ts,symbol,price,size,side,bid,ask,bid_size,ask_size,id",
        "2024-01-02T08:00:00.000000Z,'=1+1,1234.5,,,,,,,",
        "2024-01-03T08:00:00.000000Z,B,7.25,,,,,,,",
    ]
    for note in (
        "'Datum': ts, day first, in Europe/Berlin",
        "'Kurs': price, decimal commas",
        "'Note': not used",
        "line 3: price 'oops'",
    ):
        assert note in done.stderr


def test_a_refused_file_leaves_the_output_as_it_was(save):
    out = save("precious", "out.csv")
    done = run_command("convert", save("1,2\n3,4\n"), "--out", out)
    assert (done.returncode, done.stdout, out.read_text()) == (2, "", "precious")
    assert "--columns" in done.stderr and "Traceback" not in done.stderr
    assert sorted(path.name for path in out.parent.iterdir()) == ["out.csv", "ticks.csv"]
    assert "also an input" in run_command("convert", out, "--out", out).stderr


def test_a_closed_pipe_ends_quietly(save):
    path = save("ts,price\n" + "1700000000,5\n" * 50_000)
    with subprocess.Popen(
        [*COMMAND, "convert", path], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


def test_reading_ordinary_files_does_not_load_pandas(save, tmp_path):
    paths = [
        save(VENDOR),
        save('{"ts":1700000000,"price":5}\n', "a.jsonl"),
        save("date,time,close\n20240102,93000,5\n", "b.csv"),
    ]
    program = f"""if True:
        import pathlib, sys
        from stream_connectors.files.reader import TickReader
        from stream_connectors.files.writing import write_ticks
        out = pathlib.Path({str(tmp_path / "out.parquet")!r})
        write_ticks(TickReader(sys.argv[1:], tz="Europe/Berlin"), out)
        write_ticks(TickReader(out))
        assert "pandas" not in sys.modules"""
    subprocess.run([sys.executable, "-c", program, *paths], check=True, capture_output=True)


def test_a_symbols_escapes_never_reach_standard_output(save, capsysbinary):
    write_ticks(TickReader(save("ts,symbol,price\n1,A\x1b[2J\x9b,5\n")))
    assert capsysbinary.readouterr().out.splitlines()[1].split(b",")[1] == rb"A\x1b[2J\x9b"
