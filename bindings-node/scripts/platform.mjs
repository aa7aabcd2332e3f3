const { arch, platform: os, report } = process
const abi = { linux: () => (report.getReport().header.glibcVersionRuntime ? 'gnu' : 'musl'), win32: () => 'msvc' }[
  os
]?.()

/** What napi's loader calls this machine, such as `linux-x64-gnu` or `darwin-arm64`. */
export const platform = [os, arch, abi].filter(Boolean).join('-')

/** With a dash and a platform after it, this is the package that has that platform's addon. */
export const packageName = '@ratewell/addon'
