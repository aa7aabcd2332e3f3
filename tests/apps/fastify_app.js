const { Readable } = require('node:stream')
const Fastify = require('fastify')
const { rateLimit } = require('ratewell/fastify')
const { describe, makeLimit, options, reload, serve } = require('./common')

const limit = makeLimit()
const answer = (handler) => async (request, reply) =>
  reply.code(Number(request.query.status ?? 200)).send(describe(handler, request.rateLimit))

const app = Fastify({ routerOptions: { caseSensitive: false, ignoreTrailingSlash: true, useSemicolonDelimiter: true } })
app.register(rateLimit, { limit, ...options })
app.get('/stream', async () => Readable.from(['a', 'b', 'c']))
app.get('/reload', async (_request, reply) => reply.code(reload(limit)).send())
app.all('/login', answer('login'))
app.all('/*', answer('other'))
serve((port, host) => app.listen({ port, host }))
