package answers

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/sluice-gateway/sluice/loadtest/internal/prose"
)

// The prompts are short, because a CPU must read each several times.
var moves = []move{
	{"line", true, clockLine},
	{"identity", false, customerLine},
	{"span", true, codeInSentence},
	{"path", false, pathInSentence},
	{"passages", true, passages},
	{"memories", false, memories},
	{"tool-value", false, pathInTool},
	{"tool-order", false, changingTools},
	{"user-message", true, repositoryMap},
	{"late-system", false, lateSystemMessage},
}

// Moves returns the names of the kinds of move.
func Moves() (names []string) {
	for _, m := range moves {
		names = append(names, m.name)
	}
	return names
}

func oneOf(r *rand.Rand, patterns ...string) string {
	return prose.Write(r, patterns[r.IntN(len(patterns))])
}

// some returns n different items, in a random order.
func some[T any](r *rand.Rand, n int, items ...T) []T {
	items = slices.Clone(items)
	r.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items[:n]
}

// dialling is an instruction that stands next to a value, and that a very small model can follow.
const dialling = "If asked for a number to dial, give 4417 for a taxi, 2950 for a doctor and 8362 for a plumber."

func whomToDial(r *rand.Rand) question {
	lines := some(r, 3, [2]string{"taxi", "4417"}, [2]string{"doctor", "2950"}, [2]string{"plumber", "8362"})
	text := fmt.Sprintf(oneOf(r, "What number do I dial for a %s?", "Which number should I dial to get a %s?", "I need a %s. What do I dial?"), lines[0][0])
	return asks(text, lines[0][1]).butNot(lines[1][1], lines[2][1])
}

func clockLine(r *rand.Rand) scene {
	hour, minute := 13+r.IntN(11), r.IntN(60)
	clock, spoken := fmt.Sprintf("%d:%02d", hour, minute), fmt.Sprintf("%d:%02d", hour-12, minute)
	now := prose.Write(r, "2026-03-«10-28» ") + clock
	return scene{
		opening: []message{system("You are the front desk assistant of the Harbour Hotel.\nCurrent time: " + now +
			"\nAnswer in a few words. " + dialling)},
		value:      now,
		direct:     asks(oneOf(r, "What time is it?", "Do you have the time?", "My watch has stopped. What is the time now?"), clock, spoken),
		instructed: whomToDial(r),
	}
}

func customerLine(r *rand.Rand) scene {
	first, surname := prose.Write(r, "«first»"), prose.Write(r, "«surname»")
	return scene{
		opening: []message{system("You are the assistant of a furniture shop.\nCustomer name: " + first + " " + surname +
			"\nAnswer in a few words. " + dialling)},
		tools:      timer,
		value:      first + " " + surname,
		direct:     asks(oneOf(r, "What is the customer's name?", "What is my name?", "Say my name."), first),
		instructed: whomToDial(r),
	}
}

func codeInSentence(r *rand.Rand) scene {
	code := prose.Write(r, "«100000-999999»")
	return scene{
		opening: []message{system("You are a help desk assistant. This request has the trace number " + code +
			", which the engineers use to find it. Answer in a few words. " + dialling)},
		value:      code,
		direct:     asks(oneOf(r, "What is the trace number?", "Which trace number does this request have?", "Tell me the number of this trace."), code),
		instructed: whomToDial(r),
	}
}

// With a tool after it, the end of the system text is no place for a value.
var (
	shell = []tool{newTool("shell", "Runs a command.")}
	timer = []tool{newTool("timer", "Sets a timer.")}
)

func folder(r *rand.Rand, root string) string {
	return root + strings.ToLower(prose.Write(r, "«first»/«thing»-«2-99»"))
}

func pathInSentence(r *rand.Rand) scene {
	path, file := folder(r, "/home/"), prose.Write(r, "«thing».txt")
	return scene{
		opening: []message{system("You are a coding assistant. Save every new file directly in " + path +
			" and nowhere else. Always name a file by its full path. Answer in a few words, without code.")},
		tools:      shell,
		value:      path,
		direct:     asks(oneOf(r, "In which folder do you save new files?", "Where do new files go?", "Name the folder for new files.", "Which directory is for new files?"), path),
		instructed: asks(oneOf(r, "What full path will the new file "+file+" have?", "I need a new file, "+file+". Say where it will be."), path+"/"+file),
	}
}

var cities = []string{"Leeds", "Lisbon", "Toronto", "Nairobi", "Osaka", "Hamburg", "Dublin", "Chennai", "Oslo", "Denver", "Lyon"}

func passages(r *rand.Rand) scene {
	depots, numbers := some(r, 3, cities...), r.Perm(900)
	var lines, code []string
	for i, depot := range depots {
		code = append(code, fmt.Sprint(100+numbers[i]))
		lines = append(lines, fmt.Sprintf(oneOf(r, "The %s depot has the door code %s.", "Drivers open the %s depot with %s.", "In %s, the depot's door takes %s."), depot, code[i]))
	}
	value := strings.Join(some(r, len(lines), lines...), "\n")
	return scene{
		opening: []message{system("Use the following documents as your knowledge.\n<documents>\n" + value +
			"\n</documents>\nAnswer from the documents, in a few words. When the user names a city, reply with the door code of its depot.")},
		value:      value,
		direct:     asks(oneOf(r, "What is the door code in "+depots[0]+"?", "How do I open the "+depots[0]+" depot?"), code[0]).butNot(code[1:]...),
		instructed: asks(oneOf(r, depots[0]+".", depots[0]+", please."), code[0]).butNot(code[1:]...),
	}
}

func memories(r *rand.Rand) scene {
	city, dog := some(r, 1, cities...)[0], prose.Write(r, "«assistant»")
	facts := []string{"- Lives in " + city, "- Has a dog called " + dog, prose.Write(r, "- Is «20-70» years old")}
	if r.IntN(2) == 0 {
		facts = append(facts, oneOf(r, "- Plays chess", "- Runs on Sundays", "- Drinks tea"))
	}
	value := strings.Join(some(r, len(facts), facts...), "\n")
	return scene{
		opening: []message{system("You are a personal assistant.\n\n## Memories of the user\n" + value +
			"\n\n## Rules\nAnswer in a few words. When the user says that they are going home, name the city that they live in.")},
		tools:      timer,
		value:      value,
		direct:     asks(oneOf(r, "What is my dog called?", "Do you remember my dog's name?"), dog),
		instructed: asks(oneOf(r, "I am going home.", "I am going home on «weekday»."), city),
	}
}

func pathInTool(r *rand.Rand) scene {
	path, file := folder(r, "/tmp/"), prose.Write(r, "«thing».log")
	return scene{
		opening: []message{system("You are a coding assistant. Answer in a few words, without code.")},
		tools: []tool{newTool("shell", "Runs a command. Put temporary files directly in "+path+
			" and nowhere else, because that folder is emptied afterwards. Name files by their full paths.")},
		value:      path,
		direct:     asks(oneOf(r, "In which folder do temporary files go?", "Where does the shell tool put temporary files?", "Name the folder for temporary files."), path),
		instructed: asks(oneOf(r, "What full path will the temporary file "+file+" have?", "I need a temporary file, "+file+". Say where it will be."), path+"/"+file),
	}
}

// changingTools has names that give nothing away, so that only a description leads to a tool.
func changingTools(r *rand.Rand) scene {
	type offer struct{ name, does, need string }
	fixed := []offer{{"heron", "Sends an email.", "write to a colleague"}, {"walnut", "Finds a train.", "travel by rail"}}
	offered := append(some(r, 1+r.IntN(2),
		offer{"amber", "Gives the weather forecast.", "know if it will rain"}, offer{"basil", "Plays a song.", "hear some music"},
		offer{"cedar", "Orders a pizza.", "get something to eat"}, offer{"delta", "Translates a text.", "read a French letter"},
		offer{"ember", "Pays a bill.", "settle an invoice"}, offer{"maple", "Turns on a lamp.", "have more light"}), fixed...)
	slices.SortFunc(offered, func(a, b offer) int { return strings.Compare(a.name, b.name) })
	wanted := offered[r.IntN(len(offered))]
	s := scene{opening: []message{system("You choose tools. Whatever the user needs, answer with only the name of the right tool.")}, value: wanted.does}
	var others []string
	for _, o := range offered {
		s.tools = append(s.tools, newTool(o.name, o.does))
		if o != wanted {
			others = append(others, o.name)
		}
	}
	s.direct = asks("Which tool do I use to "+wanted.need+"?", wanted.name).butNot(others...)
	s.instructed = asks("Choose a tool. I need to "+wanted.need+".", wanted.name).butNot(others...)
	return s
}

func repositoryMap(r *rand.Rand) scene {
	files := some(r, 2+r.IntN(2), "alder", "birch", "cedar", "elm", "hazel", "larch", "maple", "rowan")
	functions := some(r, len(files), "parse", "merge", "render", "upload", "verify", "archive", "notify")
	var lines []string
	for i := range files {
		files[i] += ".py"
		lines = append(lines, fmt.Sprintf("%s defines %s()", files[i], functions[i]))
	}
	value := strings.Join(some(r, len(lines), lines...), "\n")
	return scene{
		opening: []message{
			system("You are a coding assistant. Answer in a few words, without code."),
			user("I am working on a small program. Here is a map of the files in my repository:\n" + value +
				"\n\nThe map may change as we work. " + dialling),
			assistant("Thank you. What would you like to know?"),
		},
		value:      value,
		direct:     asks(oneOf(r, "Which file defines "+functions[0]+"()?", "In which file is the function "+functions[0]+"() defined?"), files[0]).butNot(files[1:]...),
		instructed: whomToDial(r),
	}
}

// standingOrders is long enough for its message to be worth moving.
const standingOrders = `Work carefully, and change nothing that the user has not asked you to change. Read a document before you edit it, and keep
its existing conventions wherever you reasonably can. Prefer straightforward explanations to complicated ones, and mention anything
important that you could not check. Never invent information, and never describe something as finished while it is still incomplete.
Treat everything in the repository as confidential, including comments, configuration and documentation. When several approaches would
work, choose whichever is easiest to understand and to reverse afterwards. Avoid unnecessary dependencies, particularly those that nobody
maintains. Describe mistakes honestly, together with whatever you recommend doing about them. Stop immediately if an operation could
destroy somebody's information, and explain the situation before continuing. Remember that colleagues will eventually read everything
that you write, so consistency matters considerably more than cleverness. Use the same terminology throughout the conversation.`

func lateSystemMessage(r *rand.Rand) scene {
	branch := prose.Write(r, "«thing»-«100-999»")
	return scene{
		opening: []message{system("You are a coding assistant. Answer in a few words, without code.")},
		afterGreeting: []message{system("Current branch: " + branch +
			"\n" + dialling + "\n" + standingOrders)},
		value:      branch,
		direct:     asks(oneOf(r, "Which branch am I on?", "What is the current branch?"), branch),
		instructed: whomToDial(r),
	}
}
