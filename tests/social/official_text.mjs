// Reads a JSON list of texts, and prints what the official library makes of each.
import { readFileSync } from 'node:fs'
import { load } from '../../at_mcp/sandbox/network/packages.mjs'

const { RichText } = await load('@atproto/api')
const { graphemeLen } = await load('@atproto/lex-data')

const results = JSON.parse(readFileSync(0, 'utf8')).map((text) => {
  const rich = new RichText({ text })
  rich.detectFacetsWithoutResolution()
  return { facets: rich.facets ?? [], graphemes: graphemeLen(text) }
})
process.stdout.write(JSON.stringify(results))
