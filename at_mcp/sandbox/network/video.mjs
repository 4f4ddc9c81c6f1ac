// A stand-in for Bluesky's video service. It encodes nothing: it joins the parts and hands them to
// the account's PDS with the token that it was given, so the real PDS judges that token.
import { createHash, randomUUID } from 'node:crypto'
import { load } from './packages.mjs'
import { refusal, startStandIn } from './stand-ins.mjs'

const [{ app }, { jsonToLex }] = await Promise.all(['@atproto/pds', '@atproto/lex-json'].map(load))
const lexicons = app.bsky.video

export const MAX_VIDEO_BYTES = 300_000_000
const MAX_DURATION_MS = 600_000
const PART_BYTES = 5 * 1024 * 1024
const UPLOAD_LIFE_MS = 3_600_000
const DAILY = { videos: 25, bytes: 10_000_000_000 }
const TYPES = ['video/mp4', 'video/mpeg', 'video/webm', 'video/quicktime', 'image/gif']
const STORE = 'com.atproto.repo.uploadBlob'
const CLOSED = { completed: 'UploadAlreadyCompleted', aborted: 'UploadAborted', expired: 'UploadExpired' }

export async function startVideoService(plcUrl) {
  const service = await startStandIn(plcUrl, 'bsky_video', 'BskyVideoService')
  const uploads = new Map()
  const jobs = new Map()
  const uploadsOf = (did) => [...uploads.values()].filter((upload) => upload.did === did)
  const uploader = (context) => service.signer(context, null, STORE)

  function find({ did }, jobId) {
    const upload = uploads.get(jobId)
    if (upload?.did !== did) throw refusal('UploadNotFound')
    if (Date.now() > Date.parse(upload.expiresAt)) close(upload, 'expired')
    return upload
  }

  function close(upload, state) {
    if (upload.state !== 'created') return
    upload.state = state
    upload.parts = []
  }

  function requireOpen({ state }) {
    if (state !== 'created') throw refusal(CLOSED[state])
  }

  function limits({ did, switches }) {
    const counted = uploadsOf(did).filter(({ state }) => ['created', 'completed'].includes(state))
    const left = {
      remainingDailyVideos: DAILY.videos - counted.length,
      remainingDailyBytes: DAILY.bytes - counted.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0),
      ...switches.limits,
    }
    return { canUpload: left.remainingDailyVideos > 0 && left.remainingDailyBytes > 0, ...left }
  }

  async function store(did, authorization, body) {
    const { pds } = await service.identities.resolveAtprotoData(did)
    const headers = { authorization, 'content-type': 'video/mp4' }
    const answer = await (await fetch(`${pds}/xrpc/${STORE}`, { method: 'POST', headers, body })).json()
    if (!answer.blob) throw new Error(`${answer.error}: ${answer.message}`)
    return jsonToLex(answer.blob)
  }

  function startJob({ did, switches }, jobId, authorization, file) {
    const digest = createHash('sha256').update(file).digest('hex')
    const seen = [...jobs.values()].find((job) => job.did === did && job.digest === digest && job.outcome?.blob)
    if (seen) return seen
    const job = { jobId, did, digest }
    const fail = (failure) => (job.outcome = { state: 'JOB_STATE_FAILED', ...failure })
    if (switches.failure) fail(switches.failure)
    else {
      store(did, authorization, file).then(
        (blob) => (job.outcome = { state: 'JOB_STATE_COMPLETED', blob }),
        ({ message }) => fail({ failureCode: 'pds_upload_failure', message }),
      )
    }
    jobs.set(jobId, job)
    return job
  }

  function jobStatus({ switches }, id) {
    const { jobId, did, outcome } = jobs.get(id)
    const running = { state: 'JOB_STATE_ENCODING', progress: 50 }
    return { jobId, did, ...(outcome && !switches.hold ? outcome : running), ...switches.status }
  }

  function completion(caller, { jobId, completedJobId }) {
    // The service is known to leave the blob out when it has seen a file before.
    const seen = { state: 'JOB_STATE_COMPLETED', error: 'already_exists' }
    const status = completedJobId === jobId ? { state: 'JOB_STATE_CREATED' } : seen
    return { completedJobId, jobStatus: { jobId: completedJobId, did: caller.did, ...status } }
  }

  const layout = ({ jobId, partSizeBytes, partCount, expiresAt }) => ({ jobId, partSizeBytes, partCount, expiresAt })

  service.add(
    lexicons.getUploadLimits,
    (context) => service.signer(context, service.did, lexicons.getUploadLimits.$lxm),
    limits,
  )

  service.add(lexicons.startUpload, uploader, (caller, { input: { body } }) => {
    const { canUpload, remainingDailyVideos, remainingDailyBytes, error } = limits(caller)
    if (!TYPES.includes(body.mimeType)) throw refusal('UnsupportedContentType')
    if (remainingDailyVideos <= 0 || remainingDailyBytes <= 0) throw refusal('DailyLimitExceeded')
    if (!canUpload) throw refusal('UploadForbidden', error)
    if (body.sizeBytes > Math.min(MAX_VIDEO_BYTES, remainingDailyBytes)) throw refusal('VideoTooLarge')
    if (body.durationMs > MAX_DURATION_MS) throw refusal('VideoTooLong')
    const partSizeBytes = caller.switches.partSizeBytes ?? PART_BYTES
    const upload = {
      ...body,
      jobId: randomUUID(),
      did: caller.did,
      state: 'created',
      partSizeBytes,
      partCount: Math.ceil(body.sizeBytes / partSizeBytes),
      expiresAt: new Date(Date.now() + UPLOAD_LIFE_MS).toISOString(),
      parts: [],
      receivedParts: [],
    }
    uploads.set(upload.jobId, upload)
    return layout(upload)
  })

  service.add(lexicons.uploadPart, uploader, async (caller, { params: { jobId, partNumber }, input, req }) => {
    const bytes = Buffer.concat(await input.body.toArray())
    const upload = find(caller, jobId)
    requireOpen(upload)
    if (partNumber > upload.partCount) throw refusal('InvalidPartNumber')
    const sizeBytes = Math.min(upload.partSizeBytes, upload.sizeBytes - (partNumber - 1) * upload.partSizeBytes)
    if (Number(req.headers['content-length']) !== sizeBytes) throw refusal('PartSizeMismatch')
    upload.parts[partNumber - 1] = bytes
    upload.receivedParts.push(partNumber)
    return { partNumber, sizeBytes }
  })

  service.add(lexicons.finishUpload, uploader, (caller, { input, req }) => {
    const upload = find(caller, input.body.jobId)
    if (upload.state !== 'completed') {
      requireOpen(upload)
      const numbers = Array.from({ length: upload.partCount }, (_, index) => index + 1)
      const missing = numbers.filter((number) => !upload.parts[number - 1])
      if (missing.length) throw refusal('MissingParts', `Missing parts: ${missing.join(', ')}`)
      const file = Buffer.concat(upload.parts)
      upload.completedJobId = startJob(caller, upload.jobId, req.headers.authorization, file).jobId
      close(upload, 'completed')
    }
    return completion(caller, upload)
  })

  service.add(lexicons.getUploadStatus, uploader, (caller, { params }) => {
    const upload = find(caller, params.jobId)
    return {
      ...layout(upload),
      state: upload.state,
      receivedParts: [...new Set(upload.receivedParts)].sort((a, b) => a - b),
      ...(upload.state === 'completed' && completion(caller, upload)),
    }
  })

  service.add(lexicons.abortUpload, uploader, (caller, { input }) => {
    const upload = find(caller, input.body.jobId)
    close(upload, 'aborted')
    return { state: upload.state, completedJobId: upload.completedJobId }
  })

  // It takes no token.
  function owner({ params }) {
    if (!jobs.has(params.jobId)) throw refusal('NotFound', 'No such job', 404)
    return jobs.get(params.jobId).did
  }
  service.add(lexicons.getJobStatus, owner, (caller, { params }) => ({ jobStatus: jobStatus(caller, params.jobId) }))

  function control({ expire, forget, ...switches }) {
    for (const upload of uploadsOf(switches.did)) {
      if (expire) close(upload, 'expired')
      if (forget) for (const known of [uploads, jobs]) known.delete(upload.jobId)
    }
    return { ...service.control(switches), uploads: uploadsOf(switches.did).map(({ parts, ...upload }) => upload) }
  }

  return { url: service.url, did: service.did, control }
}
