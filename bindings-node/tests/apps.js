// One small app in each framework, and a client for it.

const { once } = require('node:events')
const { createServer } = require('node:http')
const { pipeline, Readable } = require('node:stream')
const { Passage } = require('ratewell')

/** Serves an Express, Koa, Fastify or Nest app, or a fetch handler, until the test ends. Gives a way to call it. */
async function serve(t, app) {
  await (app.getHttpServer ? app.init() : app.ready?.())
  if (app.getHttpServer) await app.getHttpAdapter().getInstance().ready?.()
  const listener = app.fetch ? require('@hono/node-server').getRequestListener(app.fetch) : (app.callback?.() ?? app)
  const server = app.getHttpServer?.() ?? app.server ?? createServer(listener)
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close().closeAllConnections())
  const get = (path = '/', headers = {}, init = {}) =>
    fetch(`http://127.0.0.1:${server.address().port}${path}`, { headers, ...init })
  get.server = server
  get.each = async (items, read, request = (path) => get(path)) => {
    const results = []
    for (const item of items) results.push(await read(await request(item)))
    return results
  }
  get.users = (users, read, path = '/') => get.each(users, read, (user) => get(path, { user }))
  /** Of ten requests at once to each path, how many were not refused. */
  get.admitted = (paths, headers, init) =>
    get.each(
      paths,
      (statuses) => statuses.filter((status) => status !== 429).length,
      (path) => Promise.all(Array.from({ length: 10 }, async () => (await get(path, headers, init)).status)),
    )
  return get
}

/** A Nest controller at the root, from each path's decorators and handler. */
function controller(routes, ...decorators) {
  const { Controller, Get, Req } = require('@nestjs/common')
  class Routes {}
  for (const [name, steps] of Object.entries(routes)) {
    const handle = steps.at(-1)
    const descriptor = { value: { [name]: (request) => handle(request) }[name], writable: true, configurable: true }
    Req()(Routes.prototype, name, 0)
    const decorated = Reflect.decorate([Get(name), ...steps.slice(0, -1)], Routes.prototype, name, descriptor)
    Object.defineProperty(Routes.prototype, name, decorated)
  }
  return Reflect.decorate([Controller(), ...decorators], Routes)
}

function nestApp(metadata, platform = 'express') {
  class App {}
  require('@nestjs/common').Module(metadata)(App)
  const { ExpressAdapter, FastifyAdapter } = require(`@nestjs/platform-${platform}`)
  const adapter = new (ExpressAdapter ?? FastifyAdapter)()
  return require('@nestjs/core').NestFactory.create(App, adapter, { logger: false, abortOnError: false })
}

const expressApp = (name) => (limit, options, handle) => {
  const limiter = require('ratewell/express').rateLimit(limit, options)
  const app = require(name)().set('env', 'test').use(require('cors')(), limiter)
  app.get('/', (req, res, next) => {
    const send = (body) => (body instanceof Readable ? pipeline(body, res, () => {}) : res.send(body))
    handle(req.rateLimit, req.headers).then(send, next)
  })
  return { app, limiter }
}

const nest = (platform) => async (limit, options, handle) => {
  const { RateLimitGuard, RateLimitModule } = require('ratewell/nest')
  const { StreamableFile } = require('@nestjs/common')
  const send = (body) => (body instanceof Readable ? new StreamableFile(body) : body)
  const routes = controller({ '/': [(request) => handle(request.rateLimit, request.headers).then(send)] })
  const app = await nestApp({ imports: [RateLimitModule.forRoot(limit, options)], controllers: [routes] }, platform)
  app.enableCors()
  return { app, limiter: app.get(RateLimitGuard) }
}

const asResponse = (body) => new Response(body instanceof Readable ? Readable.toWeb(body) : body)

/** Each has CORS, and answers `/` with the text or the stream that `handle` gives. */
const frameworks = {
  express: expressApp('express'),
  express4: expressApp('express4'),
  async fastify(limit, options, handle) {
    const app = require('fastify')()
    app.register(require('ratewell/fastify').rateLimit, { limit, ...options }).register(require('@fastify/cors'))
    await app.get('/', (request) => handle(request.rateLimit, request.headers)).ready()
    return { app, limiter: app.rateLimit }
  },
  koa(limit, options, handle) {
    const limiter = require('ratewell/koa').rateLimit(limit, options)
    const app = Object.assign(new (require('koa'))(), { silent: true })
    app.use(require('@koa/cors')()).use(limiter)
    app.use(async (ctx) => {
      ctx.body = await handle(ctx.state.rateLimit, ctx.headers)
    })
    return { app, limiter }
  },
  hono(limit, options, handle) {
    const limiter = require('ratewell/fetch').rateLimit(limit, options)
    const app = new (require('hono').Hono)().onError((_error, c) => c.text('failed', 500))
    app.use(require('hono/cors').cors(), limiter)
    app.get('/', async (c) => asResponse(await handle(c.get('rateLimit'), c.req.header())))
    return { app, limiter }
  },
  fetch(limit, options, handle) {
    const limiter = require('ratewell/fetch').rateLimit(limit, options)
    const handler = async (request) => asResponse(await handle(Passage.of(request), headersOf(request)))
    return { app: { fetch: limiter.wrap(handler) }, limiter }
  },
  nest: nest('express'),
  'nest on fastify': nest('fastify'),
}

/** The headers of whatever a framework gives to callbacks. */
function headersOf(request) {
  const headers = request.headers ?? request.req.raw.headers
  return headers.get ? Object.fromEntries(headers) : headers
}

module.exports = {
  controller,
  frameworks,
  nestApp,
  serve,
  ok: (_req, res) => res.send('ok'),
  status: (response) => response.status,
  header: (name) => (response) => response.headers.get(name),
  user: (request) => headersOf(request).user,
}
