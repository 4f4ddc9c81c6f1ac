// A stand-in for Bluesky's chat service, which is not published. It is reached through a PDS's proxy.
// docs/sandbox.md says what it assumes where the lexicons are silent.
import { chatPeople } from './chat-people.mjs'
import { load } from './packages.mjs'
import { refusal, startStandIn } from './stand-ins.mjs'

const [{ chat }, { jsonToLex }, { TID }] = await Promise.all(
  ['@atproto/pds', '@atproto/lex-json', '@atproto/common-web'].map(load),
)

const LOG_PAGE = 100
const MEMBER_LIMIT = 100
const MEMBER_SAMPLE = 5
const REACTION_LIMIT = 5
const EMOJI = /^\p{RGI_Emoji}$/v

const typed = (name, fields) => ({ $type: `chat.bsky.convo.defs#${name}`, ...fields })
const tick = () => TID.nextStr()
const now = () => new Date().toISOString()

// `items` are in falling order of `rev`.
function page(items, { limit, cursor }) {
  const rest = items.filter(({ rev }) => !cursor || rev < cursor)
  return [rest.slice(0, limit), rest.length > limit ? rest[limit - 1].rev : undefined]
}

export async function startChatService(plcUrl, appviewUrl, servers) {
  const service = await startStandIn(plcUrl, 'bsky_chat', 'BskyChatService')
  const people = chatPeople(servers)
  const convos = new Map()
  const logs = new Map()
  const logOf = (did) => logs.get(did) ?? logs.set(did, []).get(did)

  // A seat is one member's side of a conversation. Until it is `listed`, they have not heard of it.
  const seat = (status, listed) => ({ status, listed, muted: false, read: '', since: '', deleted: new Set() })
  const others = (convo, did) => [...convo.seats.keys()].filter((other) => other !== did)
  const directWith = (...dids) =>
    [...convos.values()].find(({ group, seats }) => !group && dids.every((did) => seats.has(did)))

  function begin(seats, group) {
    const convo = { id: tick(), rev: tick(), seats: new Map(seats), messages: [], group }
    return convos.set(convo.id, convo).get(convo.id)
  }

  function log(convo, dids, name, fields = () => ({}), rev = tick()) {
    convo.rev = rev
    for (const did of dids) logOf(did).push(typed(name, { rev, convoId: convo.id, ...fields(did) }))
    return rev
  }

  function visible(convo, did) {
    const { since, deleted } = convo.seats.get(did)
    return convo.messages.filter(({ id, rev }) => rev > since && !deleted.has(id))
  }

  function messageView(convo, did, message, nested = false) {
    const { id, rev, sender, sentAt, data, answers, reactions, ...content } = message
    if (data) return typed('systemMessageView', { id, rev, sentAt, data })
    if (convo.seats.get(did).deleted.has(id)) return typed('deletedMessageView', { id, rev, sender, sentAt })
    const replyTo = answers && !nested ? messageView(convo, did, answers, true) : undefined
    return typed('messageView', { id, rev, sender, sentAt, ...content, reactions: [...reactions], replyTo })
  }

  const unread = (convo, did) =>
    visible(convo, did).filter(({ rev, sender }) => sender && sender.did !== did && rev > convo.seats.get(did).read)

  async function memberView({ group }, did, viewer) {
    const kind = group
      ? { $type: 'chat.bsky.actor.defs#groupConvoMember', role: did === group.owner ? 'owner' : 'standard' }
      : { $type: 'chat.bsky.actor.defs#directConvoMember' }
    return { ...(await people.profile(did, viewer)), kind }
  }

  const memberViews = (convo, dids, viewer) =>
    Promise.all([...new Set(dids)].map((did) => memberView(convo, did, viewer)))

  async function convoView(convo, did) {
    const { id, rev, seats, group } = convo
    const { muted, status } = seats.get(did)
    const last = visible(convo, did).at(-1)
    const { owner, ...shown } = group ?? {}
    return typed('convoView', {
      id,
      rev,
      muted,
      status,
      lastMessage: last && messageView(convo, did, last),
      unreadCount: unread(convo, did).length,
      kind: group ? typed('groupConvo', { ...shown, memberCount: seats.size }) : typed('directConvo'),
      members: await memberViews(convo, [did, ...others(convo, did)].slice(0, MEMBER_SAMPLE), did),
    })
  }

  function listed(did, { status, readState, kind, lockStatus }) {
    return [...convos.values()]
      .filter(({ seats }) => seats.get(did)?.listed && (!status || seats.get(did).status === status))
      .filter((convo) => readState !== 'unread' || unread(convo, did).length)
      .filter(({ group }) => !kind || kind === (group ? 'group' : 'direct'))
      .filter(({ group }) => !lockStatus || lockStatus === (group?.lockStatus ?? 'unlocked'))
      .sort((a, b) => (a.rev < b.rev ? 1 : -1))
  }

  async function list(did, given) {
    const [found, cursor] = page(listed(did, given), given)
    return [await Promise.all(found.map((convo) => convoView(convo, did))), cursor]
  }

  function partner(did, members) {
    const [other, ...more] = new Set(members.filter((member) => member !== did))
    if (!other || more.length) throw refusal('InvalidRequest', 'A direct conversation has two members')
    return other
  }

  // Whoever has accepted a conversation may be written to, whatever their declaration says by now.
  function objection(did, other) {
    const accepted = directWith(did, other)?.seats.get(other)
    return people.objection(did, other, accepted?.listed && accepted.status === 'accepted' ? 'send' : 'open')
  }

  const welcome = async (did, from) => ((await people.follows(did, from)) ? 'accepted' : 'request')

  async function embedView(embed) {
    if (!embed) return undefined
    const uri = embed.record?.uri
    if (!uri) throw refusal('InvalidRequest', 'The stand-in embeds only records')
    const response = await fetch(`${appviewUrl}/xrpc/app.bsky.feed.getPosts?uris=${encodeURIComponent(uri)}`)
    const [post] = jsonToLex(await response.json()).posts ?? []
    const { cid, author, record: value, indexedAt, labels } = post ?? {}
    const record = post
      ? { $type: 'app.bsky.embed.record#viewRecord', uri, cid, author, value, indexedAt, labels }
      : { $type: 'app.bsky.embed.record#viewNotFound', uri, notFound: true }
    return { $type: 'app.bsky.embed.record#view', record }
  }

  function accept(convo, did) {
    if (convo.seats.get(did).status === 'accepted') return undefined
    convo.seats.get(did).status = 'accepted'
    return log(convo, [did], 'logAcceptConvo')
  }

  function announce(convo, name, data) {
    const message = { id: tick(), rev: tick(), sentAt: now(), data: typed(`systemMessageData${name}`, data) }
    convo.messages.push(message)
    const fields = (did) => ({ message: messageView(convo, did, message), relatedProfiles: [] })
    log(convo, convo.seats.keys(), `log${name}`, fields, message.rev)
  }

  function find(convo, messageId, error = 'InvalidRequest') {
    const message = convo.messages.find(({ id }) => id === messageId)
    if (!message) throw refusal(error, 'Message not found')
    return message
  }

  function react(adding, { did, convo, messageId, value }) {
    const message = find(convo, messageId)
    if (message.data || convo.group?.lockStatus === 'locked') throw refusal('ReactionNotAllowed')
    if (convo.seats.get(did).deleted.has(messageId)) throw refusal('ReactionMessageDeleted')
    if (!EMOJI.test(value) && !EMOJI.test(`${value}\ufe0f`)) throw refusal('ReactionInvalidValue')
    const own = message.reactions.filter(({ sender }) => sender.did === did)
    const existing = own.find((reaction) => reaction.value === value)
    if (adding !== Boolean(existing)) {
      if (adding && own.length >= REACTION_LIMIT) throw refusal('ReactionLimitReached')
      const reaction = existing ?? { value, sender: { did }, createdAt: now() }
      message.reactions = adding ? [...message.reactions, reaction] : message.reactions.filter((it) => it !== existing)
      const fields = (member) => ({ message: messageView(convo, member, message), reaction })
      log(convo, convo.seats.keys(), adding ? 'logAddReaction' : 'logRemoveReaction', fields)
    }
    return { message: messageView(convo, did, message) }
  }

  function markRead(convo, did, message = visible(convo, did).at(-1)) {
    if (!message || message.rev <= convo.seats.get(did).read) return
    convo.seats.get(did).read = message.rev
    log(convo, [did], 'logReadConvo', () => ({ message: messageView(convo, did, message) }))
  }

  async function mute(muted, { did, convo }) {
    convo.seats.get(did).muted = muted
    log(convo, [did], muted ? 'logMuteConvo' : 'logUnmuteConvo')
    return { convo: await convoView(convo, did) }
  }

  async function lock(locked, { did, convo }) {
    if (convo.group?.owner !== did) throw refusal('InsufficientRole')
    convo.group.lockStatus = locked ? 'locked' : 'unlocked'
    announce(convo, locked ? 'LockConvo' : 'UnlockConvo', { [locked ? 'lockedBy' : 'unlockedBy']: { did } })
    return { convo: await convoView(convo, did) }
  }

  const methods = {
    async listConvos({ did, ...given }) {
      const [found, cursor] = await list(did, given)
      return { convos: found, cursor }
    },

    async listConvoRequests({ did, ...given }) {
      const [requests, cursor] = await list(did, { ...given, status: 'request' })
      return { requests, cursor }
    },

    getUnreadCounts({ did, includeGroupChats }) {
      const filter = { readState: 'unread', kind: includeGroupChats ? undefined : 'direct' }
      const count = (status) => Math.min(100, listed(did, { ...filter, status }).length)
      return { unreadAcceptedConvos: count('accepted'), unreadRequestConvos: count('request') }
    },

    getConvo: async ({ did, convo }) => ({ convo: await convoView(convo, did) }),

    async getConvoMembers({ did, convo, limit, cursor }) {
      const start = Number(cursor) || 0
      const members = await memberViews(convo, [...convo.seats.keys()].slice(start, start + limit), did)
      return { members, cursor: start + limit < convo.seats.size ? String(start + limit) : undefined }
    },

    async getConvoAvailability({ did, members }) {
      const other = partner(did, members)
      const convo = directWith(did, other)
      return { canChat: !(await objection(did, other)), convo: convo && (await convoView(convo, did)) }
    },

    async getConvoForMembers({ did, members }) {
      const other = partner(did, members)
      const refused = !directWith(did, other) && (await objection(did, other))
      if (refused) throw refused
      const seats = [[did, seat('accepted', false)], [other, seat('request', false)]]
      return { convo: await convoView(directWith(did, other) ?? begin(seats), did) }
    },

    async getMessages({ did, convo, ...given }) {
      const [found, cursor] = page(visible(convo, did).reverse(), given)
      const messages = found.map((message) => messageView(convo, did, message))
      const named = found.flatMap(({ sender, data, answers, reactions = [] }) =>
        [sender, answers?.sender, ...reactions.map((it) => it.sender), ...Object.values(data ?? {})].map((it) => it?.did),
      )
      return { messages, cursor, relatedProfiles: await memberViews(convo, named.filter(Boolean), did) }
    },

    async sendMessage({ did, convo, message: { text, facets, embed, replyTo } }) {
      if (convo.group?.lockStatus === 'locked') throw refusal('ConvoLocked')
      const [other] = convo.group ? [] : others(convo, did)
      const refused = other && (await objection(did, other))
      if (refused) throw refused
      const answers = replyTo && find(convo, replyTo.messageId, 'ReplyTargetNotFound')
      const content = { text, facets, embed: await embedView(embed), answers, reactions: [] }
      const status = other && (await welcome(other, did))
      const profile = await memberView(convo, did, other ?? did)
      // Nothing is awaited from here on, so that revisions enter every log in order.
      if (other && !convo.seats.get(other).listed) convo.seats.get(other).status = status
      const newcomers = [...convo.seats].filter(([, its]) => !its.listed)
      for (const [member, its] of newcomers) {
        its.listed = true
        log(convo, [member], 'logBeginConvo')
      }
      accept(convo, did)
      const message = { id: tick(), rev: tick(), sender: { did }, sentAt: now(), ...content }
      convo.messages.push(message)
      convo.seats.get(did).read = message.rev
      const relatedProfiles = [{ ...profile, viewer: other && profile.viewer }]
      const fields = (member) => ({ message: messageView(convo, member, message), relatedProfiles })
      log(convo, convo.seats.keys(), 'logCreateMessage', fields, message.rev)
      return messageView(convo, did, message)
    },

    getLog({ did, switches, cursor }) {
      if (cursor === undefined) return { logs: [], cursor: tick() }
      const kept = logOf(did).filter(({ rev }) => rev > cursor && rev > (switches.logKeptAfter ?? ''))
      const found = kept.slice(0, switches.logPage ?? LOG_PAGE)
      return { logs: found, cursor: found.at(-1)?.rev ?? cursor }
    },

    acceptConvo: ({ did, convo }) => ({ rev: accept(convo, did) }),
    addReaction: (given) => react(true, given),
    removeReaction: (given) => react(false, given),
    muteConvo: (given) => mute(true, given),
    unmuteConvo: (given) => mute(false, given),
    lockConvo: (given) => lock(true, given),
    unlockConvo: (given) => lock(false, given),

    async updateRead({ did, convo, messageId }) {
      markRead(convo, did, messageId && find(convo, messageId))
      return { convo: await convoView(convo, did) }
    },

    updateAllRead({ did, status }) {
      const found = listed(did, { status, readState: 'unread' })
      for (const convo of found) markRead(convo, did)
      return { updatedCount: found.length }
    },

    leaveConvo({ did, convo }) {
      if (convo.group?.owner === did) throw refusal('OwnerCannotLeave')
      const rev = log(convo, [did], 'logLeaveConvo')
      if (convo.group) {
        convo.seats.delete(did)
        announce(convo, 'MemberLeave', { member: { did } })
      } else {
        convo.seats.set(did, { ...seat('request', false), since: rev })
      }
      return { convoId: convo.id, rev }
    },

    deleteMessageForSelf({ did, convo, messageId }) {
      const message = find(convo, messageId)
      if (message.data) throw refusal('MessageDeleteNotAllowed')
      convo.seats.get(did).deleted.add(messageId)
      log(convo, [did], 'logDeleteMessage', () => ({ message: messageView(convo, did, message) }))
      return messageView(convo, did, message)
    },

    async createGroup({ did, members, name }) {
      const seats = [[did, seat('accepted', true)]]
      for (const member of members.filter((each) => each !== did)) {
        const refused = await people.objection(did, member, 'invite')
        if (refused) throw refused
        seats.push([member, seat('request', true)])
      }
      const settings = { lockStatus: 'unlocked', lockStatusModerationOverride: false, memberLimit: MEMBER_LIMIT }
      const convo = begin(seats, { owner: did, name, createdAt: now(), ...settings })
      log(convo, convo.seats.keys(), 'logBeginConvo')
      return { convo: await convoView(convo, did) }
    },

    getStatus: () => ({ chatDisabled: false, canCreateGroups: true, groupMemberLimit: MEMBER_LIMIT }),
  }

  for (const [name, answer] of Object.entries(methods)) {
    const lexicon = chat.bsky.convo[name] ?? chat.bsky.group[name] ?? chat.bsky.actor[name]
    const caller = (context) => service.signer(context, service.did, lexicon.$lxm)
    service.add(lexicon, caller, ({ did, switches }, { params, input }) => {
      const given = { ...params, ...input?.body }
      const convo = convos.get(given.convoId)
      if ('convoId' in given && !convo?.seats.has(did)) throw refusal('InvalidConvo')
      return answer({ ...given, did, switches, convo })
    })
  }

  return service
}
