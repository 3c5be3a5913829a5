package shop

import java.io.BufferedReader

inline fun once(input: BufferedReader) {
    await(input) // in once
}

inline fun twice(input: BufferedReader) {
    once(input) // in twice
    once(input)
}
