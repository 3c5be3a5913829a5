"""What to tell someone who steps in Java code. Both plugins load this at the start, so it imports nothing."""


def stepping_advice(command: str) -> list[str]:
    return [
        "This is Java code, whose lines step and next cannot follow. Instead:",
        f"  '{command} break --next-native', then 'continue', goes on to this thread's next C function;",
        "  'finish' leaves this frame, and 'stepi' runs one instruction;",
        "  jdb or an IDE steps Java lines beside this debugger, if the JVM has -agentlib:jdwp.",
    ]
