"""Runs a command in an emulated terminal, and prints as JSON what a person would have seen.

Usage: terminal.py CUE COMMAND...  Once the screen matches the regular expression CUE, Ctrl-C is typed.
"""

import fcntl
import json
import os
import pty
import re
import signal
import struct
import sys
import termios

import pyte

ROWS, COLUMNS = 24, 80


def main(cue: str, command: list[str]) -> None:
    pid, terminal = pty.fork()
    if pid == 0:
        fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.execvpe(command[0], command, {**os.environ, "TERM": "xterm"})
    signal.alarm(120)
    screen = pyte.HistoryScreen(COLUMNS, ROWS, history=10_000)
    stream = pyte.ByteStream(screen)
    at_cue = None
    while True:
        try:
            stream.feed(os.read(terminal, 65536))
        except OSError:
            break
        if at_cue is None and re.search(cue, "\n".join(screen.display), re.DOTALL):
            at_cue = [line.rstrip() for line in screen.display]
            os.write(terminal, b"\x03")
    scrolled = ["".join(line[column].data for column in range(COLUMNS)) for line in screen.history.top]
    seen = {
        "at_cue": at_cue,
        "at_end": [line.rstrip() for line in scrolled + screen.display],
        "scrolls_whole_screen": screen.margins in (None, (0, ROWS - 1)),
        "status": os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]),
    }
    print(json.dumps(seen))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
