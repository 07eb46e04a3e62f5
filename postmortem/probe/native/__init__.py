"""Native stacks, from gdb.

gdb keeps a process stopped for as long as it reads symbols, which for libtorch is seconds. So `freeze` copies each
thread's registers and stack, with a pause of well under a millisecond or with none, and gdb unwinds the copies
afterwards (`offline`). Where that cannot be done, gdb attaches under a guard (`attach`).
"""
