// An upstream's `fetch`, alone and under the providers' SDKs. test_sdks.py starts the stand-in, and runs this.

import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { test } from 'node:test'
import Anthropic from '@anthropic-ai/sdk'
import { Octokit } from '@octokit/core'
import OpenAI from 'openai'
import { ConfigError, DeadlineExceeded, metrics, Policy, RedisStore, Upstream } from 'ratewell'

const { PROVIDER, REDIS_URL, PREFIX, SPENT } = process.env
const REFUSAL = [429, { 'retry-after-ms': 20 }]
const CHAT = { model: 'm', max_tokens: 100, messages: [{ role: 'user', content: 'hi' }] }

const upstream = (options) => new Upstream(randomUUID(), options)
const calls = async (token) => (await fetch(`${PROVIDER}/_accounts/${token}`)).json()
const statuses = async (token) => (await calls(token)).map(({ status }) => status)
const times = (count, make) => Array.from({ length: count }, make)

async function account(settings = {}) {
  const token = randomUUID()
  await fetch(`${PROVIDER}/_accounts/${token}`, { method: 'PUT', body: JSON.stringify(settings) })
  return token
}

for (const [dialect, Sdk] of Object.entries({ openai: OpenAI, anthropic: Anthropic })) {
  const chats = (api, apiKey, options) => {
    const client = new Sdk({ baseURL: PROVIDER, apiKey, fetch: api.fetch, ...options })
    return client.chat?.completions ?? client.messages
  }

  test(`${dialect}: many streams are paced, and none is refused`, async () => {
    const token = await account({ dialect, requests: [1800, 60, 2] })
    const client = chats(upstream(), token, { maxRetries: 0 })
    const stream = async () => {
      let text = ''
      for await (const event of await client.create({ ...CHAT, stream: true })) {
        text += event.choices?.[0].delta.content ?? event.delta?.text ?? ''
      }
      return text
    }
    assert.deepEqual(await Promise.all(times(6, stream)), Array(6).fill('Hello there'))
    assert.deepEqual(await statuses(token), Array(6).fill(200))
  })

  test(`${dialect}: the SDK retries a failure, but not a refusal that we have`, async () => {
    const api = upstream({ retries: 1 })
    const failing = await account({ script: [[500, { 'retry-after-ms': 1 }], REFUSAL] })
    assert.equal((await chats(api, failing).create(CHAT)).model, 'm')
    const refusing = await account({ script: Array(9).fill(REFUSAL) })
    await assert.rejects(
      chats(api, refusing).create(CHAT),
      (it) => it instanceof Sdk.RateLimitError && /Not now/.test(it),
    )
    assert.deepEqual([...(await statuses(failing)), ...(await statuses(refusing))], [500, 429, 200, 429, 429])
  })

  test(`${dialect}: a wait ends as a timeout, ours or the SDK's, or as the caller's abort`, async () => {
    const [api, token] = [upstream(), await account({ dialect: 'ietf', requests: [1, 50] })]
    const client = chats(api, token, { maxRetries: 0 })
    await client.create(CHAT)
    await assert.rejects(
      api.scope({ timeout: 5 }, async () => client.create(CHAT)),
      Sdk.APIConnectionTimeoutError,
    )
    await assert.rejects(client.create(CHAT, { timeout: 30 }), Sdk.APIConnectionTimeoutError)
    await assert.rejects(client.create(CHAT, { signal: AbortSignal.timeout(30) }), Sdk.APIUserAbortError)
    await api.reset()
    assert.deepEqual(await statuses(token), [200])
  })
}

test("Octokit keeps to each of GitHub's buckets", async () => {
  const auth = await account({ dialect: 'github', requests: [3, 50], skew: -60 })
  const octokit = new Octokit({ auth, baseUrl: PROVIDER, request: { fetch: upstream({ timeout: 20 }).fetch } })
  for (const route of ['GET /search/code', 'GET /repos/a/b']) {
    const results = await Promise.allSettled(times(8, () => octokit.request(route)))
    const causes = results.filter(({ reason }) => reason).map(({ reason }) => reason.cause instanceof DeadlineExceeded)
    assert.deepEqual(causes, Array(5).fill(true))
    assert.equal(results.find(({ reason }) => reason).reason.name, 'HttpError')
  }
  assert.deepEqual(await statuses(auth), Array(6).fill(200))
})

test('what Python has learned holds here', async () => {
  const store = new RedisStore(REDIS_URL, { prefix: PREFIX, timeout: 10 })
  const api = new Upstream('shared', { store, timeout: 5 })
  const init = { method: 'POST', headers: { Authorization: `Bearer ${SPENT}`, 'Content-Type': 'application/json' } }
  const send = () => api.fetch(new Request(PROVIDER, { ...init, body: JSON.stringify(CHAT) }))
  await assert.rejects(send(), DeadlineExceeded)
  assert.deepEqual(await statuses(SPENT), [200])
  await api.reset()
  await assert.rejects(send(), DeadlineExceeded)
  assert.deepEqual(await statuses(SPENT), [200, 429])
  assert.equal(metrics().upstreamRefusals.shared, 1)
})

test('only a refused call whose body is at hand is sent again', async () => {
  const api = upstream({ retries: 1 })
  for (const [script, body, status, sizes, shouldRetry = null] of [
    [[REFUSAL], Buffer.from('abc'), 200, [3, 3]],
    [[REFUSAL], new Blob(['abc']), 200, [3, 3]],
    [[REFUSAL, REFUSAL], 'abc', 429, [3, 3], 'false'],
    [[REFUSAL], new Blob(['abc']).stream(), 429, [3]],
    [[[503, {}]], undefined, 503, [0]],
  ]) {
    const token = await account({ script })
    const response = await api.fetch(new URL(PROVIDER), {
      method: 'POST',
      headers: [['x-api-key', token]],
      body,
      duplex: 'half',
    })
    assert.deepEqual(
      [response.status, response.headers.get('x-should-retry'), response.url],
      [status, shouldRetry, `${PROVIDER}/`],
    )
    assert.deepEqual(
      (await calls(token)).map(({ bytes }) => bytes),
      sizes,
    )
  }
  const token = await account({ script: ['drop'] })
  await assert.rejects(api.fetch(PROVIDER, { method: 'POST', headers: { 'x-api-key': token } }), TypeError)
  assert.equal((await calls(token)).length, 1)
})

test('a scope ranks the calls made inside it, and a slot is held until the body has ended', async () => {
  const [api, token] = [upstream({ limit: Policy.concurrent(1) }), await account()]
  const headers = { 'x-api-key': token, 'x-tag': 'first', 'x-pause': '5' }
  const first = await api.fetch(PROVIDER, { method: 'POST', headers, body: '{"stream": true}' })
  const get = async (tag) => (await api.fetch(PROVIDER, { headers: { 'x-api-key': token, 'x-tag': tag } })).text()
  const waiting = [
    ...api.scope({ group: 'batch' }, () => times(3, () => get('batch'))),
    ...api.scope({ group: 'chat' }, () => times(2, () => get('chat'))),
    api.scope({ priority: 1 }, () => api.scope({ group: 'any' }, () => get('urgent'))),
  ]
  assert.equal((await calls(token)).length, 1)
  await first.body.cancel()
  await Promise.all(waiting)
  const tags = (await calls(token)).map(({ tag }) => tag)
  assert.deepEqual(tags, ['first', 'urgent', 'batch', 'chat', 'batch', 'chat', 'batch'])
})

test('aborting frees the slot of a body that nobody reads', async () => {
  const headers = { 'x-api-key': await account(), 'x-pause': '5' }
  for (const send of [fetch, async () => new Response(new ReadableStream())]) {
    const api = upstream({ limit: Policy.concurrent(1), timeout: 4, fetch: send })
    const unread = []
    for (const controller of times(3, () => new AbortController())) {
      const { signal } = controller
      unread.push(await api.fetch(PROVIDER, { method: 'POST', headers, body: '{"stream": true}', signal }))
      controller.abort()
    }
    assert.deepEqual(
      unread.map(({ status }) => status),
      [200, 200, 200],
    )
  }
})

test('a short body frees its slot though only the status is looked at', async () => {
  const [api, headers] = [upstream({ limit: Policy.concurrent(1), timeout: 4 }), { 'x-api-key': await account() }]
  const unread = await Promise.all(times(3, () => api.fetch(PROVIDER, { headers })))
  assert.deepEqual(
    unread.map(({ status }) => status),
    [200, 200, 200],
  )
})

test('a response that holds a slot can be cloned, and read into a buffer', async () => {
  const [api, headers] = [upstream({ limit: Policy.concurrent(1), timeout: 4 }), { 'x-api-key': await account() }]
  const clone = (await api.fetch(PROVIDER, { headers })).clone().clone()
  assert.equal(clone.url, `${PROVIDER}/`)
  const whole = await clone.text()
  const reader = (await api.fetch(PROVIDER, { headers })).body.getReader({ mode: 'byob' })
  const read = () => reader.read(new Uint8Array(3))
  let text = ''
  for (let part = await read(); !part.done; part = await read()) text += Buffer.from(part.value)
  assert.equal(text, whole)
})

test('Requests and URLs leave in order, and a slow body holds up no other', async () => {
  const sent = []
  const send = async (input) => {
    sent.push((input.url ?? input).at(-1))
    return new Response(null)
  }
  const api = upstream({ limit: Policy.concurrent(1), fetch: send })
  const init = { method: 'POST', body: '{}', headers: { 'content-type': 'application/json' } }
  api.fetch(new Request(PROVIDER, { ...init, body: new ReadableStream(), duplex: 'half' }))
  const call = (_, n) =>
    n % 2 ? api.fetch(`${PROVIDER}/${n}`, init) : api.fetch(new Request(`${PROVIDER}/${n}`, init))
  await Promise.all(times(6, call))
  assert.equal(sent.join(''), '012345')
})

test('key and cost may be functions of the request, and any client can take a turn', async () => {
  const key = (request) => request.headers.get('x-tag')
  const api = upstream({ timeout: 1, key, cost: async (request) => ({ tokens: Number(await request.text()) }) })
  const token = await account({ tokens: [1000, 600, 100] })
  const post = (tag, body) =>
    api.fetch(PROVIDER, { method: 'POST', headers: { 'x-api-key': token, 'x-tag': tag }, body })
  await post('a', '1')
  await assert.rejects(post('a', '500'), DeadlineExceeded)
  await assert.rejects(api.turn('a', 500), DeadlineExceeded)

  const turn = await api.turn('b', { cost: { inputTokens: 500 } })
  assert.equal(turn.observe(429, { 'retry-after': 30 }), true)
  await assert.rejects(post('b', '1'), DeadlineExceeded)
  assert.throws(() => api.scope({ priority: 0.5 }, () => {}), ConfigError)
  assert.throws(() => upstream({ retry: 1 }), ConfigError)
})
