// Reads [[preferences, [method, ...arguments]], ...] and prints what @atproto/api makes of each.
import { json } from 'node:stream/consumers'
import { load } from '../../at_mcp/sandbox/network/packages.mjs'

const { Agent } = await load('@atproto/api')
const results = []
for (let [preferences, [method, ...args]] of await json(process.stdin)) {
  const agent = new Agent(async (_, { body }) => {
    if (body) ({ preferences } = await new Response(body).json())
    return body ? new Response() : Response.json({ preferences })
  })
  // The app reads before it edits, and that is when saved feeds are brought up to date.
  if (method.includes('SavedFeeds')) await agent.getPreferences()
  await agent[method](...args)
  results.push(preferences)
}
console.log(JSON.stringify(results))
