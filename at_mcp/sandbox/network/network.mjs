// Starts Bluesky's reference services (PLC, two PDSes, AppView, bsync, Ozone and a
// feed generator) on loopback and prints one JSON line that describes them.
// Run it through ./up, which supplies Node, the packages and a temporary directory.
import crypto, { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { fstatSync } from 'node:fs'
import http from 'node:http'
import net from 'node:net'
import { startCardService } from './cards.mjs'
import { startDatabases } from './database.mjs'
import { LOOPBACK, confineToLoopback } from './loopback.mjs'
import { load } from './packages.mjs'
import { SECOND_DOMAIN, startSecondPds } from './second-pds.mjs'

const SETTLE_TIMEOUT_MS = 30_000

async function freePort() {
  const server = net.createServer().listen(0)
  await once(server, 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return port
}

// Standard output carries the JSON line and nothing else.
console.log = console.error

// Every password here is thrown away, so hashing one need not take a tenth of a second.
const { scrypt } = crypto
crypto.scrypt = (password, salt, length, done) => scrypt(password, salt, length, { N: 16 }, done)
confineToLoopback()

const [databases, { TestNetwork }, { SignJWT }, { MAX_VIDEO_BYTES, startVideoService }, { startChatService }] = await Promise.all([
  startDatabases(['bsync', 'appview', 'ozone']),
  load('@atproto/dev-env'),
  load('jose'),
  import('./video.mjs'),
  import('./chat.mjs'),
])

// TestNetwork insists on this variable and never connects to it.
process.env.REDIS_HOST = LOOPBACK

const appviewPort = await freePort()
const appviewUrl = `http://localhost:${appviewPort}`
const pdsOptions = {
  bskyAppViewCdnUrlPattern: `${appviewUrl}/img/%s/plain/%s/%s`,
  blobUploadLimit: MAX_VIDEO_BYTES,
  enableDidDocWithSession: true,
  rateLimitsEnabled: process.env.TESTNET_RATE_LIMITS === '1',
}
const network = await TestNetwork.create({
  dbPostgresUrl: databases.bsync,
  dbPostgresSchema: 'test',
  bsky: { port: appviewPort, publicUrl: appviewUrl, dbPostgresUrl: databases.appview },
  ozone: { dbPostgresUrl: databases.ozone },
  pds: pdsOptions,
})
const { plc, pds, bsky, ozone } = network
const second = await startSecondPds(network, pdsOptions)
const cardUrl = await startCardService()
const video = await startVideoService(plc.url)
const chat = await startChatService(plc.url, bsky.url, [pds, second.pds])
const hosts = { first: { server: pds, domain: '.test' }, second: { server: second.pds, domain: SECOND_DOMAIN } }

async function settle() {
  await second.settle(SETTLE_TIMEOUT_MS)
  await network.processAll(SETTLE_TIMEOUT_MS)
}

// searchPostsV2 sits behind a feature gate that is shut without a gate server.
if (process.env.TESTNET_SEARCH_V2 === '1') {
  const gates = bsky.ctx.featureGatesClient
  const scope = gates.scope.bind(gates)
  gates.scope = (...args) => {
    const scoped = scope(...args)
    const checkGate = (gate, ...rest) =>
      gate === scoped.Gate.SearchV2Enable || scoped.checkGate(gate, ...rest)
    return { ...scoped, checkGate }
  }
}

async function signUp(name, host = 'first') {
  const { server, domain } = hosts[host]
  const agent = server.getAgent()
  const password = randomBytes(12).toString('hex')
  await agent.createAccount({ handle: name + domain, email: `${name}@test.com`, password })
  return { agent, password }
}

// One feed: every post on the network, newest first.
async function publishFeed() {
  const { agent } = await signUp('feed-owner')
  const uri = `at://${agent.assertDid}/app.bsky.feed.generator/latest`
  const generator = await network.createFeedGen({
    [uri]: async ({ params }) => {
      const offset = Number(params.cursor) || 0
      const posts = await bsky.db.db
        .selectFrom('post')
        .select('uri')
        .orderBy('sortAt', 'desc')
        .orderBy('cid', 'desc')
        .offset(offset)
        .limit(params.limit)
        .execute()
      const feed = posts.map((post) => ({ post: post.uri, feedContext: 'latest' }))
      const cursor = feed.length === params.limit ? String(offset + feed.length) : undefined
      return { encoding: 'application/json', body: { feed, cursor } }
    },
  })
  await agent.app.bsky.feed.generator.create(
    { repo: agent.assertDid, rkey: 'latest' },
    { did: generator.did, displayName: 'Latest', createdAt: new Date().toISOString() },
  )
  await bsky.db.db.insertInto('suggested_feed').values({ uri, order: 1 }).execute()
  return { uri, generator }
}

const routes = {
  'POST /settle': async () => {
    await settle()
    return {}
  },

  'POST /account': async ({ name = `user-${randomBytes(4).toString('hex')}`, privileged = false, host }) => {
    const { agent, password } = await signUp(name, host)
    const { data } = await agent.com.atproto.server.createAppPassword({ name: 'test', privileged })
    await settle()
    const { handle, did, accessJwt } = agent.session
    return { handle, did, app_password: data.password, password, token: accessJwt }
  },

  // What the PDS would send by e-mail before it signs a change to a DID document.
  'POST /plc-token': async ({ did, host = 'first' }) => ({
    token: await hosts[host].server.ctx.accountManager.createEmailToken(did, 'plc_operation'),
  }),

  'POST /takedown': async ({ did, applied = true, host = 'first' }) => {
    const { server } = hosts[host]
    await server.getAgent().com.atproto.admin.updateSubjectStatus(
      { subject: { $type: 'com.atproto.admin.defs#repoRef', did }, takedown: { applied } },
      { encoding: 'application/json', headers: server.adminAuthHeaders() },
    )
    await settle()
    return {}
  },

  'POST /video': video.control,
  'POST /chat': chat.control,

  // The PDS fixes token lifetimes, so this re-signs a token with a past expiry.
  'POST /expire': async ({ token }) => {
    const [header, claims] = token.split('.', 2).map((part) => JSON.parse(Buffer.from(part, 'base64url')))
    const exp = Math.floor(Date.now() / 1000) - 60
    return { token: await new SignJWT({ ...claims, exp }).setProtectedHeader(header).sign(pds.jwtSecretKey()) }
  },
}

const control = http.createServer(async (request, response) => {
  const reply = (status, body) =>
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body))
  const route = routes[`${request.method} ${request.url}`]
  if (!route) return reply(404, { error: 'no such route' })
  try {
    const body = Buffer.concat(await request.toArray()).toString()
    reply(200, await route(JSON.parse(body || '{}')))
  } catch (error) {
    reply(500, { error: error.message })
  }
})

const feed = await publishFeed()
await settle()
await once(control.listen(0), 'listening')

let stopping = false
async function stop() {
  if (stopping) return
  stopping = true
  // Open firehose sockets can hold the PDS open; all state is disposable.
  setTimeout(() => process.exit(0), 3000)
  await second.close().catch(console.error)
  await network.close().catch(console.error)
  process.exit(0)
}
for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.on(signal, stop)

// A parent that holds a pipe to us takes the network down when it goes away.
const stdin = fstatSync(0)
if (stdin.isFIFO() || stdin.isSocket()) process.stdin.on('end', stop).resume()

const description = {
  pds_url: pds.url,
  pds_did: pds.ctx.cfg.service.did,
  second_pds_url: second.pds.url,
  plc_url: plc.url,
  appview_url: bsky.url,
  appview_did: bsky.serverDid,
  labeler_url: ozone.url,
  labeler_did: ozone.ctx.cfg.service.did,
  feedgen_url: `http://localhost:${feed.generator.port}`,
  feedgen_did: feed.generator.did,
  feed_uri: feed.uri,
  card_url: cardUrl,
  video_url: video.url,
  video_did: video.did,
  chat_url: chat.url,
  chat_did: chat.did,
  firehose_url: `ws://localhost:${pds.port}/xrpc/com.atproto.sync.subscribeRepos`,
  control_url: `http://${LOOPBACK}:${control.address().port}`,
}
process.stdout.write(`${JSON.stringify(description)}\n`)
