package ratewell

/** The class and line that called into this package. */
internal fun placeOfCaller(): String = StackWalker.getInstance().walk { frames ->
    frames.filter { it.className.substringBeforeLast('.', "") != "ratewell" }.findFirst()
}.map { "${it.className}:${it.lineNumber}" }.orElse("")
