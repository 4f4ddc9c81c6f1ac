// Reads a JSON list of texts, and prints which of a PDS's string formats each one has.
import { readFileSync } from 'node:fs'
import { load } from '../../at_mcp/sandbox/network/packages.mjs'

const { isCidString, isLanguageString } = await load('@atproto/lex-schema')

const results = JSON.parse(readFileSync(0, 'utf8')).map((text) => ({
  cid: isCidString(text),
  language: isLanguageString(text),
}))
process.stdout.write(JSON.stringify(results))
