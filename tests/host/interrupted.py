"""For Windows' Python, on a console: ends another once two things are in a folder, and prints its status.

interrupted.py break|kill FOLDER ARGUMENT...
"""

import os
import signal
import subprocess
import sys
import time

how, folder, *arguments = sys.argv[1:]
group = subprocess.CREATE_NEW_PROCESS_GROUP
child = subprocess.Popen([sys.executable, *arguments], stderr=subprocess.PIPE, creationflags=group)
while len(os.listdir(folder)) < 2 and child.poll() is None:
    time.sleep(0.02)
if how == "break":
    child.send_signal(signal.CTRL_BREAK_EVENT)
else:
    child.kill()
complaints = child.stderr.read()  # ends once the workers have, too
print(f"status={child.wait()},complaints={complaints!r}")
