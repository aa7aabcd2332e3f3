const cluster = require('node:cluster')
const { Gate } = require('ratewell')

const { RATE, CONFIG, WATCH, PORT, WORKERS } = process.env

exports.makeLimit = () => RATE ?? Gate.fromFile(CONFIG, { watch: Boolean(WATCH) })
exports.options = RATE ? { trustedProxies: ['127.0.0.1'] } : {}

exports.describe = (handler, { decision }) => ({
  handler,
  pid: process.pid,
  remaining: decision?.remaining ?? null,
  degraded: decision?.degraded ?? null,
})

exports.reload = (gate) => {
  try {
    gate.reload()
    return 200
  } catch {
    return 400
  }
}

exports.serve = (listen) => {
  if (!WORKERS || cluster.isWorker) return listen(Number(PORT), '127.0.0.1')
  for (let count = 0; count < Number(WORKERS); count++) cluster.fork()
  cluster.on('exit', () => cluster.fork())
}
