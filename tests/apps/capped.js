// Streams under a cap of 5. Each handler notes in the file JOURNAL when it begins and ends. capped.py is its twin.

const cluster = require('node:cluster')
const { appendFileSync } = require('node:fs')
const { setTimeout: sleep } = require('node:timers/promises')

const { JOURNAL, REDIS_URL, WORKERS, PORT } = process.env
const note = (event) => appendFileSync(JOURNAL, `${event} ${process.pid}\n`)

async function stream(req, res) {
  let isRunning = true
  const end = () => {
    if (isRunning) note('ends')
    isRunning = false
  }
  if (res.destroyed) return
  note('begins')
  res.prependListener('close', end)
  for (let count = 0; isRunning && count < req.params.lines; count++) {
    res.write(`${process.pid}\n`)
    await sleep(10)
  }
  end()
  res.end()
}

if (cluster.isPrimary) {
  for (let count = 0; count < WORKERS; count++) cluster.fork()
  cluster.on('exit', () => cluster.fork())
} else {
  const { Policy, RedisStore } = require('ratewell')
  const { rateLimit } = require('ratewell/express')
  const cap = Policy.concurrent(5, { lease: 2 }).named('streams').keyBy('global')
  require('express')()
    .use(rateLimit(cap, { store: REDIS_URL && new RedisStore(REDIS_URL, { timeout: 30 }) }))
    .get('/:lines', stream)
    .listen(PORT, '127.0.0.1', () => note('ready'))
}
