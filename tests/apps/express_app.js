const express = require(process.env.EXPRESS ?? 'express')
const { register } = require('prom-client')
const { rateLimit } = require('ratewell/express')
const { registerMetrics } = require('ratewell/prometheus')
const { describe, makeLimit, options, reload, serve } = require('./common')

const limit = makeLimit()
const answer = (handler) => (req, res) =>
  res.status(Number(req.query.status ?? 200)).json(describe(handler, req.rateLimit))
registerMetrics(register)

const app = express()
app.use(rateLimit(limit, options))
app.get('/stream', (_req, res) => {
  res.write('a')
  res.write('b')
  res.end('c')
})
app.get('/reload', (_req, res) => res.sendStatus(reload(limit)))
app.get('/metrics', async (_req, res) => res.send(await register.metrics()))
app.all('/login', answer('login'))
app.use(answer('other'))
serve((port, host) => app.listen(port, host))
