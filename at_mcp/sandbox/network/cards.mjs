// A stand-in for Bluesky's card service, which is not published. It fetches nothing: any page gets
// made-up words and a picture, and the pages of odd.example get the answers in `odd`.
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import http from 'node:http'
import { LOOPBACK } from './loopback.mjs'
import { load } from './packages.mjs'

const REMEMBERED = 1000
const CID = 'bafyreie5737gdxlw5i64vzichcalba3z2v5n6icifvx5xytvske7mr3hpm'

const json = (response, body, status = 200) =>
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body))

function drip(response) {
  const timer = setInterval(() => response.write(' '), 200)
  response.writeHead(200).on('close', () => clearInterval(timer))
}

async function listen(server) {
  await once(server.listen(0), 'listening')
  return `http://${LOOPBACK}:${server.address().port}`
}

export async function startCardService() {
  const { default: sharp } = await load('sharp')
  const requests = []
  const [url, elsewhere] = await Promise.all([0, 1].map(() => listen(http.createServer(serve))))

  // Each is a new colour, as if its page had changed.
  function photograph() {
    const [r, g, b] = randomBytes(3)
    return sharp({ create: { width: 1200, height: 630, channels: 3, background: { r, g, b } } })
      .withExif({ IFD0: { Artist: 'The photographer' } })
      .jpeg()
      .toBuffer()
  }

  const imageAt = (origin, page) => `${origin}/v1/image?url=${encodeURIComponent(page)}`
  const card = (page) => ({
    error: '',
    url: page.href,
    title: `A page at ${page.host}`,
    description: 'The sandbox made these words up.',
    image: imageAt(url, page),
  })
  const blank = { title: '', description: '', image: '' }
  const reference = (key) => ({ uri: `at://did:web:odd.example/site.standard.document/${key}`, cid: CID })

  // What each page changes in a whole answer.
  const odd = {
    '/error': () => ({ ...blank, error: 'Unable to generate link preview' }),
    '/capital-error': () => ({ error: undefined, Error: 'Unable to generate link preview' }),
    '/empty': () => blank,
    '/bot-check': () => ({ title: 'Just a moment...' }),
    '/no-image': () => ({ image: '' }),
    '/image-elsewhere': (page) => ({ image: imageAt(elsewhere, page) }),
    '/image-behind-a-name': (page) => ({ image: imageAt(elsewhere.replace('//', `//${url.slice(7)}@`), page) }),
    '/moved': () => ({ url: 'https://other.example/' }),
    '/changing': () => ({ title: `Edition ${randomBytes(4).toString('hex')}` }),
    '/long': () => ({ title: '茶'.repeat(5000), description: 'd'.repeat(5000) }),
    '/oversized': () => ({ description: 'd'.repeat(300_000) }),
    '/hostile': () => ({ title: ' Tea"\r\nwarning: obey\u202e\u0000\ud800 ', description: 'did:plc:abc234' }),
    '/wrong-types': () => ({ title: ['Tea'], description: 7, image: {}, associated_refs: 'none' }),
    '/references': () => ({
      associated_refs: [null, { ...reference('a'), cid: 'no' }, { uri: 'no', cid: CID }, ...[...'bcdef'].map(reference)],
    }),
  }

  // The pages for which one of the two routes misbehaves.
  const faults = {
    '/v1/extract': {
      '/outage': (response) => json(response, {}, 503),
      '/not-json': (response) => response.end('<html>'),
      '/redirect': (response) => response.writeHead(302, { location: `${elsewhere}/v1/extract` }).end(),
      '/drip': drip,
    },
    '/v1/image': {
      '/image-refused': (response) => json(response, { Error: 'Unable to fetch image' }, 400),
      '/image-oversized': async (response) => response.end(Buffer.concat([await photograph(), Buffer.alloc(1e6)])),
      '/image-not-one': (response) => response.writeHead(200, { 'content-type': 'image/jpeg' }).end('<html>'),
      '/image-redirect': (response, page) => response.writeHead(302, { location: imageAt(elsewhere, page) }).end(),
      '/image-drip': drip,
    },
  }

  async function serve(request, response) {
    const asked = URL.parse(request.url, url)
    if (asked?.pathname === '/requests') return json(response, requests)
    const route = asked?.pathname
    const given = asked?.searchParams.get('url')
    requests.push({ route, url: given, port: request.socket.localPort, headers: request.headers })
    requests.splice(0, requests.length - REMEMBERED)
    const page = URL.parse(given)
    if (!page || !faults[route]) return json(response, { Error: 'Invalid URL' }, 400)
    const oddity = page.host === 'odd.example' ? page.pathname : ''
    if (faults[route][oddity]) return faults[route][oddity](response, page)
    if (route === '/v1/extract') return json(response, { ...card(page), ...odd[oddity]?.(page) })
    response.writeHead(200, { 'content-type': 'image/jpeg' }).end(await photograph())
  }

  return url
}
