// node express_app.mjs

import express from 'express'
import { Gate } from 'ratewell'
import { rateLimit } from 'ratewell/express'

const app = express()
app.use(rateLimit(Gate.fromFile(new URL('ratelimit.yaml', import.meta.url))))

app.get('/search', (_req, res) => res.json({ results: [] }))
app.get('/health', (_req, res) => res.send('ok'))

app.listen(process.env.PORT ?? 3000, '127.0.0.1')
