// What the stand-ins for Bluesky's unpublished services share. Each has a DID, checks service
// tokens, and runs on the reference XRPC server, which holds both directions to the lexicons.
import { once } from 'node:events'
import { load } from './packages.mjs'

const [{ XRPCError, createServer, verifyJwt }, { IdResolver }, { Secp256k1Keypair }, directory] = await Promise.all(
  ['@atproto/xrpc-server', '@atproto/identity', '@atproto/crypto', '@did-plc/lib'].map(load),
)

export const refusal = (error, message = error, status = 400) => new XRPCError(status, message, error)

async function register(plcUrl, services) {
  const key = await Secp256k1Keypair.create()
  const operation = await directory.signOperation(
    {
      type: 'plc_operation',
      verificationMethods: { atproto: key.did() },
      rotationKeys: [key.did()],
      alsoKnownAs: [],
      services,
      prev: null,
    },
    key,
  )
  const did = await directory.didForCreateOp(operation)
  await new directory.Client(plcUrl).sendOperation(did, operation)
  return did
}

// `id` and `type` name the service in its DID document.
export async function startStandIn(plcUrl, id, type) {
  const server = createServer()
  const listener = server.listen(0)
  await once(listener, 'listening')
  const url = `http://localhost:${listener.address().port}`
  const did = await register(plcUrl, { [id]: { type, endpoint: url } })
  // The resolver's own `fetch` refuses plain HTTP.
  const identities = new IdResolver({ plcUrl, fetch: globalThis.fetch }).did

  const accounts = new Map()
  function account(did) {
    if (!accounts.has(did)) accounts.set(did, { did, switches: {}, calls: [] })
    return accounts.get(did)
  }

  // The DID that signed a request's token. A null audience is left for another server to judge.
  async function signer({ req }, audience, method) {
    const [, token] = /^Bearer (.+)/.exec(req.headers.authorization ?? '') ?? []
    if (!token) throw refusal('AuthMissing', 'A service token is needed', 401)
    const key = (issuer, fresh) => identities.resolveAtprotoKey(issuer, fresh)
    return (await verifyJwt(token, audience, method, key)).iss
  }

  function takeFault({ switches: { faults = [] } }, call) {
    const fault = faults.find(
      ({ method, params = {}, times = 1 }) =>
        times > 0 && method === call.method && Object.entries(params).every(([key, value]) => call[key] === value),
    )
    if (fault) fault.times = (fault.times ?? 1) - 1
    return fault
  }

  // Serves one method. `whose` gives the DID of the account whose switches and log apply.
  function add(lexicon, whose, answer) {
    server.add(lexicon, async (context) => {
      const caller = account(await whose(context))
      const call = { method: lexicon.$lxm.split('.').pop(), ...context.params }
      caller.calls.push(call)
      const fault = takeFault(caller, call)
      const body = !fault || fault.after ? await answer(caller, context) : undefined
      if (!fault) return { encoding: 'application/json', body }
      const { req, res } = context
      req.resume()
      if (fault.hang && !res.closed) await once(res, 'close')
      if (fault.hang || fault.drop) res.destroy()
      throw refusal(fault.error ?? 'InternalServerError', fault.message, fault.status ?? (fault.error ? 400 : 500))
    })
  }

  // For a control route: sets an account's switches, and gives the calls that it has made.
  function control({ did, ...switches }) {
    Object.assign(account(did).switches, switches)
    return { calls: account(did).calls }
  }

  return { url, did, identities, add, signer, control }
}
