package shop

import java.io.BufferedReader

/** Waits inside inline functions of another file, of the standard library, and of this one. */
fun await(input: BufferedReader) {
    println("READY")
    input.readLine() // in await
}

inline fun <T> here(block: () -> T): T = block()

fun viaHelper(input: BufferedReader) {
    twice(input) // the call of twice
}

fun viaLambda(input: BufferedReader) = here {
    viaHelper(input) // in the lambda
}

fun viaLibrary(input: BufferedReader): List<Int> {
    val lines = Iterable { viaLambda(input); listOf("").iterator() }
    return lines.map { it.length } // the call of map
}

fun main() {
    viaLibrary(System.`in`.bufferedReader())
}
