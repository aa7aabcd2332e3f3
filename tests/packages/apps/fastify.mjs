import Fastify from 'fastify'
import { rateLimit } from 'ratewell/fastify'

const app = Fastify()
await app.register(rateLimit, { limit: '2/hour' })
app.get('/', async () => 'hello')
app.get('/export', { config: { rateLimit: '1/hour' } }, async () => 'started')
await app.listen({ port: process.env.PORT, host: '127.0.0.1' })
