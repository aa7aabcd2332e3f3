// node fastify_app.mjs

import Fastify from 'fastify'
import { Gate } from 'ratewell'
import { rateLimit } from 'ratewell/fastify'

const app = Fastify()
await app.register(rateLimit, { limit: Gate.fromFile(new URL('ratelimit.yaml', import.meta.url)) })

app.get('/search', async () => ({ results: [] }))
app.get('/health', async () => 'ok')

await app.listen({ port: Number(process.env.PORT ?? 3000), host: '127.0.0.1' })
