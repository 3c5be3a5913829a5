"""The words with which a crash log names its error."""

# The line that says what happened. Markdown takes the "#" before it for a heading, so a copy may lack that.
ERROR_LINE = (
    r"(?P<error>[A-Z][A-Z0-9_]{2,40}|Internal Error|Out of Memory Error) \((?P<where>[^\n]{1,400}?)\)"
    r"(?: at pc=0x(?P<pc>[0-9a-f]{1,16})(?: \((?P<sent>sent by [a-z ]{1,40})\))?)?"
    r", pid=(?P<pid>\d{1,10}), tid=(?P<tid>0x[0-9a-f]{1,16}|\d{1,20})"
)
INTERNAL_ERROR, OUT_OF_MEMORY = "Internal Error", "Out of Memory Error"
# Some builds of JDK 8 call their own errors INVALID, and give a number for the kind in place of a file and line.
OWN_ERRORS = {"0xe0000000": INTERNAL_ERROR, **{f"0xe000000{kind}": OUT_OF_MEMORY for kind in "123"}}
# All that the console gets of a failed allocation is this and one more line.
NO_MEMORY = "There is insufficient memory for the Java Runtime Environment to continue."
