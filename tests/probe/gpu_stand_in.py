"""Acts as an NCCL rank does towards the outside: it answers its dump pipe, and RAS if told how new to be."""

import mmap
import os
import pickle
import socket
import sys
import threading


def serve_ras(server, knows_json):
    while True:
        link, _ = server.accept()
        with link, link.makefile() as lines:
            as_json = False
            for line in lines:
                print(line, end="", flush=True)
                if line.startswith("SET FORMAT"):
                    as_json = knows_json
                    link.sendall(b"OK\n" if knows_json else b"ERROR: Unknown command\n")
                else:
                    link.sendall(b'{"communicators": []}' if as_json else b"Job summary\n")
                    break


with open("libtorch_cuda.so", "w+b") as library:
    library.truncate(4096)
    mapped = mmap.mmap(library.fileno(), 0)
os.environ.update(TORCH_NCCL_DEBUG_INFO_PIPE_FILE="dump_", TORCH_FR_DUMP_TEMP_FILE="trace_", RANK="3")
os.mkfifo("dump_3.pipe")
pipe = os.open("dump_3.pipe", os.O_RDWR)
ras = socket.create_server(("127.0.0.1", 28028))
threading.Thread(target=serve_ras, args=(ras, sys.argv[1] == "new"), daemon=True).start()
print("ready", flush=True)
while os.read(pipe, 128):
    print("dumping", flush=True)
    with open("trace_3", "wb") as dump:
        pickle.dump({"version": "2.10", "entries": []}, dump, protocol=2)
