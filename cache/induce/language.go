package induce

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Only English sentences can be told from orders. In another language, text leaves the system role only under a
// label that is known to name data. These are the usual labels of the most written languages.
var (
	foreignDataWords = anyOf(`kontext kontekst contesto dokument quelle fuente fontes pasaje extrait auszüge wissen connaissance conocimiento conhecimento
		conoscenz ergebnis résultat risultat erinnerung mémoire souvenir recuerdo memória daten données datos dados zusammenfassung résumé resumen zustand
		контекст документ источник фрагмент знани результат памят данные 上下文 资料 資料 文档 文檔 文書 知识 知識 检索 檢索 検索 搜索 参考 參考 记忆 記憶 摘要 状态 状態
		コンテキスト ドキュメント 文脈 문서 문맥 컨텍스트 검색 자료 기억 سياق مستند संदर्भ दस्तावेज़`)
	foreignInstructionWords = anyOf(`anweisung regel richtlinie vorgabe règle consigne instrucc instruç instrukc regla regra istruzion regole talimat
		инструкц правил указани 指令 指示 规则 規則 要求 约束 ルール 命令 지침 지시 규칙 تعليمات निर्देश`)
	foreignRightsWords = anyOf(`berechtig \brechte\b \brolle gültig zugriff droits rôle autoris autoriz accès acceso acesso \brol\b ruolo válid
		\bjusqu права роль доступ действ 权限 權限 権限 角色 有效 有効 役割 권한 역할 صلاحي`)
	foreignIdentityWords = anyOf(`benutzer nutzer kunde konto utilisateur usuario usuário utente gebruiker
		пользовател клиент 用户 用戶 客户 客戶 账户 账号 ユーザー 顧客 사용자 고객 مستخدم`)
)

func anyOf(words string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)` + strings.Join(strings.Fields(words), "|"))
}

var foreignDaysAndMonths = strings.Fields(`montag dienstag mittwoch donnerstag freitag samstag sonntag januar februar märz april mai juni juli august september oktober november dezember
	lundi mardi mercredi jeudi vendredi samedi dimanche janvier février mars avril juin juillet août septembre octobre novembre décembre
	lunes martes miércoles jueves viernes sábado domingo enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre`)

func isForeignDayOrMonth(word string) bool {
	return slices.Contains(foreignDaysAndMonths, strings.ToLower(word))
}

// englishWords are common in English, and rare in other languages.
var englishWords = strings.Fields(`the and to you your that with for are this it be not from has have when by at if they their what which each any or after before about`)

// isForeign reports whether texts are prose in a language other than English. Tables, code and lists of names are in none.
func isForeign(texts ...string) bool {
	const fewestWords, bytesInAWord = 8, 6
	words, english, accented := 0, 0, 0
	for _, text := range texts {
		for line := range strings.Lines(text[:min(len(text), readFromEach)]) {
			fields := strings.Fields(line)
			isSentence := len(fields) >= 4 && !strings.ContainsAny(line, "|={") && !isShortPair(line)
			for _, word := range fields {
				word = strings.TrimFunc(word, unicode.IsPunct)
				switch {
				case slices.Contains(englishWords, strings.ToLower(word)):
					english++
				case strings.ContainsFunc(word, func(r rune) bool { return unicode.IsLetter(r) && !inWord(r) }):
					accented += max(len(word)/bytesInAWord, 1) // its script puts no spaces between words
				case !isSentence || strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsMark(r) }):
				case utf8.RuneCountInString(word) < len(word):
					accented++
				default:
					words++
				}
			}
		}
	}
	return words+accented >= fewestWords && (accented > 2*english || words+accented > 20*english)
}

// isShortPair reports whether a line is a key and a value that is not a sentence, as in "- name: hall lamp".
func isShortPair(line string) bool {
	line = strings.TrimSpace(strings.TrimLeft(line, "-*• \t"))
	return rowStyle(line) == ':' && !strings.HasSuffix(line, ".")
}
