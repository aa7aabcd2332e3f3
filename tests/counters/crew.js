// Runs the cases of cases.js in this process, or in a cluster of WORKERS.
// Each line of input is `[worker, case, target]`, and each line of output is what came of that one try.

const cluster = require('node:cluster')
const { once } = require('node:events')
const { createInterface } = require('node:readline')

const { WORKERS = 0, REDIS_URL, PREFIX } = process.env
const ready = new Map()

async function attempt([worker, name, target]) {
  const { ConfigError, RedisStore, setLogger } = require('ratewell')
  const logged = []
  setLogger({ error: (message) => logged.push(message) })
  try {
    if (!ready.has(name)) {
      const store = REDIS_URL && new RedisStore(REDIS_URL, { prefix: `${PREFIX}-${name}`, timeout: 30 })
      const spelled = name.replace(/_(.)/g, (_, letter) => letter.toUpperCase())
      ready.set(name, await require('./cases')[spelled](store, worker))
    }
    return { admitted: await ready.get(name)(target), logged }
  } catch (error) {
    if (error instanceof ConfigError) return { raised: error.message }
    throw error
  }
}

async function lead() {
  const workers = Array.from({ length: Number(WORKERS) }, () => cluster.fork())
  cluster.on('exit', () => process.exit(1))
  await Promise.all(workers.map((worker) => once(worker, 'message')))
  for await (const line of createInterface({ input: process.stdin })) {
    const order = JSON.parse(line)
    const worker = workers[order[0]]
    worker?.send(order)
    const [outcome] = worker ? await once(worker, 'message') : [await attempt(order)]
    console.log(JSON.stringify(outcome))
  }
}

if (cluster.isPrimary) lead()
else process.on('message', async (order) => process.send(await attempt(order))).send('ready')
