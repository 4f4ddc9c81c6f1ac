// What the chat stand-in knows of people. It reads their repositories, so a write counts at once.
import { refusal } from './stand-ins.mjs'

const DECLARATION = 'chat.bsky.actor.declaration'

export function chatPeople(servers) {
  // After a migration both PDSes know an account, and it is active on one.
  async function find(did) {
    const flags = { includeDeactivated: true, includeTakenDown: true }
    const known = []
    for (const { ctx } of servers) {
      const account = await ctx.accountManager.getAccount(did, flags)
      if (account) known.push({ ...account, ctx })
    }
    return known.find(({ deactivatedAt }) => !deactivatedAt) ?? known[0]
  }

  async function records({ ctx, did }, collection) {
    const query = { collection, limit: 10_000, reverse: false }
    return ctx.actorStore.read(did, (store) => store.record.listRecordsForCollection(query))
  }

  const own = async (account, collection) => (await records(account, collection))[0]?.value

  const link = async (from, kind, to) =>
    (await records(from, `app.bsky.graph.${kind}`)).find(({ value }) => value.subject === to.did)?.uri

  async function profile(did, viewerDid) {
    const [account, viewer] = await Promise.all([did, viewerDid].map(find))
    if (account.deactivatedAt || account.takedownRef) return { did, handle: 'missing.invalid' }
    const { allowIncoming, allowGroupInvites } = (await own(account, DECLARATION)) ?? {}
    return {
      did,
      handle: account.handle,
      displayName: (await own(account, 'app.bsky.actor.profile'))?.displayName,
      associated: { chat: allowIncoming && { allowIncoming, allowGroupInvites } },
      viewer: {
        blocking: await link(viewer, 'block', account),
        blockedBy: Boolean(await link(account, 'block', viewer)),
        following: await link(viewer, 'follow', account),
        followedBy: await link(account, 'follow', viewer),
      },
    }
  }

  // Why one may not write to another, if there is a reason. `purpose` is `send`, `open` or `invite`.
  async function objection(fromDid, toDid, purpose) {
    const [from, to] = await Promise.all([fromDid, toDid].map(find))
    if (!to || to.deactivatedAt) return refusal('RecipientNotFound')
    if (to.takedownRef) return refusal('AccountSuspended')
    if (await link(to, 'block', from)) return refusal('BlockedActor')
    if (await link(from, 'block', to)) return refusal('BlockedSubject')
    if (purpose === 'send') return undefined
    const { allowIncoming = 'following', allowGroupInvites = allowIncoming } = (await own(to, DECLARATION)) ?? {}
    const allowed = purpose === 'invite' ? allowGroupInvites : allowIncoming
    if (allowed === 'none') return refusal(purpose === 'invite' ? 'UserForbidsGroups' : 'MessagesDisabled')
    if (allowed !== 'all' && !(await link(to, 'follow', from))) return refusal('NotFollowedBySender')
    return undefined
  }

  const follows = async (from, to) => Boolean(await link(await find(from), 'follow', { did: to }))

  return { profile, objection, follows }
}
