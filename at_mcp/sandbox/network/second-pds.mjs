// A second PDS on the network, whose handles end in `.second`. It shares the first one's
// directory, AppView and labeler, and accepts none of its tokens.
import { randomBytes } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { load } from './packages.mjs'

// The first PDS would take any domain under `.test` for its own.
export const SECOND_DOMAIN = '.second'

export async function startSecondPds({ plc, pds: first, bsky, ozone }, options) {
  const [{ TestPds }, { RepoSubscription }] = await Promise.all([load('@atproto/dev-env'), load('@atproto/bsky')])
  const pds = await TestPds.create({
    ...options,
    didPlcUrl: plc.url,
    bskyAppViewUrl: bsky.url,
    bskyAppViewDid: bsky.serverDid,
    modServiceUrl: ozone.url,
    modServiceDid: ozone.ctx.cfg.service.did,
    serviceHandleDomains: [SECOND_DOMAIN],
    jwtSecret: randomBytes(16).toString('hex'),
  })

  // There is no DNS here, so a handle is looked up in the PDS that gave it out.
  async function resolveHandle(handle) {
    const { accountManager } = (handle.endsWith(SECOND_DOMAIN) ? pds : first).ctx
    return (await accountManager.getAccount(handle))?.did
  }
  for (const service of [first.ctx, pds.ctx, bsky.ctx, bsky.dataplane]) {
    service.idResolver.handle.resolve = resolveHandle
  }

  // Nor is there a relay, so the AppView reads each PDS's firehose itself.
  const indexer = new RepoSubscription({
    service: `ws://localhost:${pds.port}`,
    db: bsky.db,
    idResolver: bsky.dataplane.idResolver,
  })
  await indexer.start()

  async function settle(timeoutMs) {
    const giveUpAt = Date.now() + timeoutMs
    await pds.processAll()
    const last = (await pds.ctx.sequencer.curr()) ?? 0
    while (indexer.getCursor() < last) {
      if (Date.now() > giveUpAt) throw new Error('the AppView did not catch up with the second PDS')
      await sleep(5)
    }
    await indexer.processAll()
  }

  async function close() {
    await indexer.destroy()
    await pds.close()
  }

  return { pds, settle, close }
}
