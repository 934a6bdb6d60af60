// Written by `skillramp connect opencode`, which also replaces and removes it.
// It passes OpenCode's events to `skillramp hook opencode`, and the answers back.
import { execFile } from "node:child_process"

export const Skillramp = async ({ client, directory }) => {
  const loadedAt = Date.now()
  const created = new Set()
  const parents = new Map() // of the sessions of subagents
  const turns = new Map() // by session: the usage of each reply in its turn
  const commands = new Map() // by session: the one that its user has just typed
  const answers = new Map() // by session: its latest reply, with the text of each part
  let queue = Promise.resolve()

  const topOf = (session) => (parents.has(session) ? topOf(parents.get(session)) : session)
  const tell = (message) => client.tui.showToast({ body: { message, variant: "warning" } })

  const run = (input) =>
    new Promise((resolve) => {
      const options = { cwd: directory, timeout: 20000 }
      const child = execFile("skillramp", ["hook", "opencode"], options, (error, stdout) => {
        const isMissing = error && input.hook_event_name === "session.created"
        resolve(isMissing ? JSON.stringify({ systemMessage: NOT_INSTALLED }) : stdout)
      })
      child.stdin?.on("error", () => {}).end(JSON.stringify(input))
    })

  // Hooks run in the order of their events, and none can fail OpenCode. Returns text for the model.
  const hook = (name, session, fields) => {
    const input = { hook_event_name: name, session_id: topOf(session), cwd: directory, ...fields }
    queue = queue
      .then(async () => {
        const output = JSON.parse((await run(input)) || "{}")
        if (output.systemMessage) tell(output.systemMessage).catch(() => {})
        return output.hookSpecificOutput?.additionalContext
      })
      .catch(() => {})
    return queue
  }

  return {
    "command.execute.before": async ({ sessionID, command }) => {
      commands.set(sessionID, command)
    },

    "chat.message": async ({ sessionID }, { message, parts }) => {
      if (parents.has(sessionID)) return
      const fields = {
        source: created.has(sessionID) ? "startup" : "resume",
        prompt: parts.flatMap((part) => (part.type === "text" && !part.synthetic ? [part.text] : [])).join("\n"),
        command_name: commands.get(sessionID),
        loaded_s_ago: (Date.now() - loadedAt) / 1000,
      }
      commands.delete(sessionID)
      const name = turns.has(sessionID) ? "chat.message" : "session.created"
      if (!turns.has(sessionID)) turns.set(sessionID, new Map())
      const text = await hook(name, sessionID, fields)
      // Parts are sorted by id, so this one extends the id of the last.
      const id = `${parts.at(-1)?.id ?? `prt_${message.id.slice(4)}`}s`
      if (text) parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true })
    },

    "tool.execute.after": async ({ sessionID, tool, callID, args }, output) => {
      const call = { tool_name: tool, tool_use_id: callID }
      if (output?.metadata?.exit) return void hook("tool.error", sessionID, call)
      const mayRead = /SKILL|\*/.test(args?.filePath ?? args?.command ?? "")
      if (tool === "skill" || (mayRead && ["read", "bash"].includes(tool)))
        await hook("tool.execute.after", sessionID, { ...call, tool_input: args })
    },

    event: async ({ event: { type, properties } }) => {
      const { info, part, sessionID } = properties ?? {}
      if (type === "session.created") {
        if (info.parentID) parents.set(info.id, info.parentID)
        else created.add(info.id)
      } else if (type === "message.updated" && info.role === "assistant") {
        turns.get(topOf(info.sessionID))?.set(info.id, { tokens: info.tokens, cost: info.cost })
        const last = answers.get(info.sessionID)
        if (!last || info.id > last.id) answers.set(info.sessionID, { ...info, texts: new Map() })
        else if (info.id === last.id) last.error = info.error
      } else if (type === "message.part.updated" && part.type === "text" && !part.synthetic) {
        const last = answers.get(part.sessionID)
        if (last?.id === part.messageID) last.texts.set(part.id, part.text)
      } else if (type === "session.error" && answers.has(sessionID)) {
        answers.get(sessionID).error = true
      } else if (type === "message.part.updated" && part.state?.status === "error") {
        if (!part.state.metadata?.interrupted)
          hook("tool.error", part.sessionID, { tool_use_id: part.callID })
      } else if (type === "session.idle") {
        const last = answers.get(sessionID)
        answers.delete(sessionID)
        if (!turns.has(sessionID)) return
        hook("session.idle", sessionID, {
          replies: [...turns.get(sessionID).values()],
          last_assistant_message: last && [...last.texts.values()].join("\n"),
          model: last && `${last.providerID}/${last.modelID}`,
          is_unfinished: !last || Boolean(last.error),
        })
        turns.set(sessionID, new Map())
      }
    },

    dispose: async () => {
      for (const session of turns.keys()) hook("dispose", session)
      await queue
    },
  }
}
