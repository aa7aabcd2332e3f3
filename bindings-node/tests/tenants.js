// tenants.js cluster|threads [named]: two workers make a limiter for each tenant, in different orders.

const cluster = require('node:cluster')
const { once } = require('node:events')
const { isMainThread, parentPort, Worker } = require('node:worker_threads')

const argv = process.argv.slice(2)
const [kind, isNamed] = argv
const send = (to, message) => (to.postMessage ? to.postMessage(message) : to.send(message))

async function lead() {
  const workers = [0, 1].map(() => (kind === 'cluster' ? cluster.fork() : new Worker(__filename, { argv })))
  await Promise.all(workers.map((worker) => once(worker, 'message')))
  const admitted = []
  for (const [index, tenant, tries] of [
    [0, 'a', 150],
    [1, 'b', 1],
    [1, 'a', 150],
  ]) {
    send(workers[index], { tenant, tries })
    admitted.push((await once(workers[index], 'message'))[0])
  }
  console.log(JSON.stringify(admitted))
  for (const worker of workers) send(worker, {})
}

function work(port) {
  const { Limiter } = require('ratewell')
  const limiters = {}
  port.on('message', ({ tenant, tries }) => {
    if (!tenant) return port.close ? port.close() : port.disconnect()
    limiters[tenant] ??= new Limiter('100/hour', null, { name: isNamed && tenant })
    send(port, Array.from({ length: tries }, () => limiters[tenant].takeSync('api')).filter((it) => it.allowed).length)
  })
  send(port, 'ready')
}

if (isMainThread && cluster.isPrimary) lead()
else work(parentPort ?? process)
