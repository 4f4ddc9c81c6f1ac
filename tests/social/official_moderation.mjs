// Reads settings and posts, and prints what the official library does with each and its author.
import { readFileSync } from 'node:fs'
import { load } from '../../at_mcp/sandbox/network/packages.mjs'

const { interpretLabelValueDefinitions, moderatePost, moderateProfile } = await load('@atproto/api')

function gravest(shown, media, filters) {
  if (filters && shown.filter) return 'hide'
  if (shown.blur) return 'cover'
  if (shown.alert) return 'alert'
  if (shown.inform) return 'inform'
  return media.blur ? 'cover_media' : null
}

const { userDid, labeler, groups } = JSON.parse(readFileSync(0, 'utf8'))
const labelDefs = { [labeler.creator.did]: interpretLabelValueDefinitions(labeler) }
const decide = (posts) => (prefs) =>
  posts.map((view) => {
    const post = moderatePost(view, { userDid, prefs, labelDefs })
    const author = moderateProfile(view.author, { userDid, prefs, labelDefs })
    return [
      gravest(post.ui('contentList'), post.ui('contentMedia'), true),
      gravest(post.ui('contentView'), post.ui('contentMedia'), false),
      gravest(author.ui('profileList'), author.ui('avatar'), true),
      gravest(author.ui('profileView'), author.ui('avatar'), false),
    ]
  })
console.log(JSON.stringify(groups.map(({ settings, posts }) => settings.map(decide(posts)))))
