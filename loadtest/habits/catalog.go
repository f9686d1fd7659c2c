package habits

import "time"

// habit is one way in which applications put what varies into a prompt.
type habit struct {
	name  string
	forms []form
}

// form is how one application writes a habit.
type form struct {
	name  string
	slots []slot
	// oneLine writes the instructions as a single paragraph.
	oneLine bool
	// optionalTools is how long the choice of some extra tools lasts, if there are any.
	optionalTools lifetime
	// appendsTools puts the extra tools last, and not among the others.
	appendsTools bool
}

// slot is a value with the fixed text around it.
type slot struct {
	place place
	frame string // in which ◊ is the value
	value value
	// label is set if the frame is an instruction. A careful author leaves
	// that in place, and refers to the value by this name.
	label string
}

// place is where an application writes a slot.
type place int

const (
	top            place = iota // of the system text
	early                       // after its first section
	middle                      // between its sections
	bottom                      // of the system text
	inLine                      // inside a long line of instructions, early on
	inLateLine                  // inside another, near the end
	systemBefore                // a system message of its own, before the instructions
	systemAfter                 // one after them
	inTool                      // inside a tool's description
	earlyUser                   // a user message before the history, which the assistant acknowledges
	beforeGuidance              // the same, ahead of a long fixed block
	lastUser                    // before the latest question, and gone in the next turn
)

func clock(layout string) value { return value{lasts: request, clock: layout} }

func one(lasts lifetime, item string) value { return value{lasts: lasts, item: item} }

func list(lasts lifetime, item string, least, most int) value {
	return value{lasts: lasts, item: item, least: least, most: most}
}

// passages are retrieved for each request from the application's documents.
func passages(item, separator string) value {
	return value{lasts: request, item: item, least: 2, most: 4, separator: separator, store: 300, storeLasts: forever}
}

// recalled items are retrieved from what is known of one user.
func recalled(lasts lifetime, item string) value {
	return value{lasts: lasts, item: item, least: 3, most: 7, store: 20, storeLasts: conversation}
}

func names(lasts lifetime, item string) value {
	return value{lasts: lasts, item: item, least: 3, most: 8, separator: ", "}
}

func with(name string, slots ...slot) form { return form{name: name, slots: slots} }

func data(p place, frame string, v value) slot { return slot{place: p, frame: frame, value: v} }

func order(p place, frame, label string, v value) slot {
	return slot{place: p, frame: frame, value: v, label: label}
}

var (
	folder        = one(conversation, "«folder»")
	windowsFolder = one(project, "«windows-folder»")
	userName      = one(conversation, "«person»")
)

// catalog holds habits that open-source applications have. The last two have
// next to nothing to gain, and show whether standardising does harm.
var catalog = []habit{
	{"clock line", []form{
		with("first line", data(top, "System time: ◊", clock("2006-01-02T15:04:05.000000-07:00"))),
		with("bullet", data(early, "<additional_information>\n- Use markdown to format your answers.\n- The current time is ◊.\n</additional_information>", clock("2006-01-02 15:04:05.000000"))),
		with("in words, last", data(bottom, "Current date and time: ◊", clock("Monday, January 2, 2006 at 3:04:05 PM"))),
	}},
	{"clock in a sentence", []form{
		with("long line", data(inLine, "It is now ◊.", clock(time.RFC1123))),
		{name: "one-line prompt", oneLine: true, slots: []slot{data(inLine, "The current date and time is ◊.", clock("1/2/2006, 3:04:05 PM"))}},
		with("in an instruction", order(inLateLine, "Work out every deadline from ◊, and not from your training data.", "present time", clock(time.RFC3339))),
	}},
	{"passages in tags", []form{
		with("before the instructions", data(top, "Here is what the knowledge base returned.\n<context>\n◊\n</context>", passages("«passage»", "\n\n"))),
		with("a tag for each", data(middle, "<sources>\n◊\n</sources>", passages(`<source id="№" name="«title»">«passage»</source>`, "\n"))),
		with("nested, last", data(bottom, "<documents>\n◊\n</documents>", passages("<document>\n<title>«title»</title>\n<content>\n«passage»\n</content>\n</document>", "\n"))),
	}},
	{"passages without tags", []form{
		with("between rules", data(top, "Context information is below.\n---------------------\n◊\n---------------------", passages("file_name: «thing»-«100-999».pdf\n\n«passage»", "\n\n"))),
		with("numbered", data(middle, "## Search results\n◊", passages("[№] «title»: «passage»", "\n"))),
		with("bare", data(early, "◊", passages("«passage»", "\n\n"))),
	}},
	{"memories", []form{
		with("in tags, each turn", data(early, "<memories>\n◊\n</memories>", recalled(request, "- «memory»"))),
		with("dated, each turn", data(bottom, "User context:\n◊", recalled(request, "№. [2026-0«1-2»-«10-28»] «memory»"))),
		with("under a heading", data(middle, "# What you remember about the user\n◊", recalled(conversation, "- «memory»"))),
	}},
	{"user profile", []form{
		with("labelled lines", data(early, "## About the user\n◊", one(conversation, "Name: «person»\nCity: «city»\nTime zone: «zone»\nPlan: «plan»"))),
		with("name in a sentence", data(inLine, "You are talking to ◊.", one(conversation, "«person», who lives in «city»"))),
		with("JSON", data(top, "Customer record: ◊", one(conversation, `{"name": "«person»", "email": "«login»@example.com", "plan": "«plan»", "since": «2015-2025»}`))),
	}},
	{"state", []form{
		with("dictionary, last", data(bottom, "<session_state>\n◊\n</session_state>", one(someTurns, "{'current_«thing»': '«reference»', 'status': '«status»', 'attempts': «1-5»}"))),
		with("table", data(middle, "## Open items\n| Item | Owner | Status |\n|---|---|---|\n◊", list(someTurns, "| «Thing» «1000-9999» | «person» | «status» |", 2, 6))),
		with("YAML", data(early, "Live readings:\n◊", list(request, "- name: «device»\n  battery: «5-100»%", 3, 6))),
	}},
	{"environment", []form{
		with("in tags", data(early, "Here is some information about where you are running.\n<env>\n◊\n</env>", one(conversation, "  Working directory: «folder»\n  Git branch: «branch»\n  Platform: «system»"))),
		with("under a heading", data(bottom, "====\n\nSYSTEM INFORMATION\n\n◊", one(conversation, "Operating System: «system»\nDefault Shell: «shell»\nWorkspace: «folder»"))),
		with("bullets", data(middle, "The user's machine:\n◊", one(project, "- Platform: Windows «10-11»\n- Folder: «windows-folder»\n- Time zone: «zone»"))),
	}},
	{"path in the rules", []form{
		with("once", order(inLine, "Keep your notes in `◊`, which already exists.", "notes folder", one(conversation, "«folder»/.notes/"))),
		with("repeated",
			order(inLine, "Give every path relative to ◊ when you call a tool.", "working directory", folder),
			order(inLateLine, "You cannot leave '◊', so do not try to change directory.", "working directory", folder),
			data(bottom, "Current working directory: ◊", folder)),
		with("Windows",
			order(inLine, "Save new files under ◊ unless you are told otherwise.", "project folder", windowsFolder),
			order(inLateLine, "Ask before you run a command outside ◊.", "project folder", windowsFolder)),
	}},
	{"project notes", []form{
		with("conventions", data(middle, "# Notes from this repository\n◊", list(project, "- «convention»", 5, 12))),
		with("skills", data(early, "<available_skills>\n◊\n</available_skills>", list(project, "<skill><name>«verb»-«thing»</name><about>«tool-advice»</about></skill>", 3, 8))),
		with("devices", data(early, "An overview of the devices in this home:\n◊", list(conversation, "- names: «device»\n  area: «room»", 5, 12))),
	}},
	{"value in a tool", []form{
		with("path", order(inTool, "Paths are taken relative to ◊.", "working directory", folder)),
		with("temporary folder", order(inTool, "Use `◊` for scratch files.", "temporary folder", one(conversation, "/tmp/agent-«100000-999999»"))),
		with("names", data(inTool, "The known devices are: ◊.", names(conversation, "«device»"))),
	}},
	{"early user message", []form{
		with("repository map", data(earlyUser, "These are summaries of some files in my repository.\n\n◊", recalled(request, "«file»:\n│def «verb»_«thing»(«parameter», «parameter»):\n⋮"))),
		with("file tree", data(beforeGuidance, "We are setting up the context for our chat. The folder holds:\n◊", list(conversation, "├── «file»", 6, 16))),
		with("memories", data(earlyUser, "<user_memory>\n◊\n</user_memory>", recalled(someTurns, "- «memory»"))),
	}},
	{"several system messages", []form{
		with("session first", data(systemBefore, "◊", one(conversation, "Session «reference», opened by «person» from «city»."))),
		with("passages second", data(systemAfter, "Relevant documents:\n\n◊", passages("«Title»\n«passage»", "\n\n"))),
		with("clock and memories",
			data(systemBefore, "Now: ◊", clock(time.DateTime)),
			data(systemAfter, "Relevant memory content:\n◊", recalled(conversation, "№. «memory»"))),
	}},
	{"tools that come and go", []form{
		{name: "by request", optionalTools: request},
		{name: "by conversation", optionalTools: conversation},
		{name: "appended", optionalTools: conversation, appendsTools: true},
	}},
	{"several at once", []form{
		with("coding agent",
			order(inLine, "Stay inside ◊ at all times.", "working directory", folder),
			order(inTool, "It runs in ◊ by default.", "working directory", folder),
			data(bottom, "<git_status>\n◊\n</git_status>", list(conversation, " M «file»", 1, 6))),
		with("chat with documents",
			data(top, "The time is ◊.", clock(time.UnixDate)),
			order(inLine, "Address the user as ◊ in your first reply.", "user's name", userName),
			data(middle, "<context>\n◊\n</context>", passages("«passage»", "\n\n"))),
		with("personal assistant",
			data(early, "## Memories\n◊", recalled(conversation, "- «memory»")),
			data(inLateLine, "The local time is ◊.", clock("15:04:05 on 2 January 2006")),
			data(bottom, "## Tasks\n◊", list(someTurns, "- [ ] «Verb» the «thing» for «first»", 2, 5))),
	}},
	{"date", []form{
		with("line", data(top, "Today's date: ◊", value{lasts: day, clock: "Mon Jan 02 2006"})),
		with("sentence", data(inLine, "The current date is ◊.", value{lasts: day, clock: "January 2, 2006"})),
		with("list", data(bottom, "- Language: English\n- Date: ◊", value{lasts: day, clock: time.DateOnly})),
	}},
	{"late context", []form{
		with("passages", data(lastUser, "<context>\n◊\n</context>", passages("«passage»", "\n\n"))),
		with("clock", data(lastUser, "<info>It is ◊.</info>", clock(time.DateTime))),
		with("open files", data(lastUser, "# Open tabs\n◊", recalled(request, "«file»"))),
	}},
}
