"""For Windows' Python: runs another with Windows' own pipes, which differ from those that Wine gets from Linux.

piped.py INPUT OUTPUT ARGUMENT...    With an empty OUTPUT, it reads one byte, closes the pipe and prints the status.
"""

import subprocess
import sys
from pathlib import Path

source, sink, *arguments = sys.argv[1:]
command, content = [sys.executable, *arguments], Path(source).read_bytes()
if sink:
    Path(sink).write_bytes(subprocess.run(command, input=content, stdout=subprocess.PIPE, check=True).stdout)
else:
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    child.stdin.write(content)
    child.stdin.close()
    child.stdout.read(1)
    child.stdout.close()
    print(child.wait())
