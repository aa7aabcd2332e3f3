// node koa_app.mjs

import Router from '@koa/router'
import Koa from 'koa'
import { Gate } from 'ratewell'
import { rateLimit } from 'ratewell/koa'

const router = new Router()
router.get('/search', (ctx) => {
  ctx.body = { results: [] }
})
router.get('/health', (ctx) => {
  ctx.body = 'ok'
})

const app = new Koa()
app.use(rateLimit(Gate.fromFile(new URL('ratelimit.yaml', import.meta.url))))
app.use(router.routes())

app.listen(process.env.PORT ?? 3000, '127.0.0.1')
