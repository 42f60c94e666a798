// Stops a source that would take too much of the compiler's stack, memory or time.
//
// Clang has no way to cancel a parse, but it shows a watcher every token. Past a limit, the watcher
// reports a fatal error and turns all further tokens into the end of the file, so the parser unwinds.

#pragma once

#include <clang/AST/ASTContext.h>
#include <clang/Lex/Preprocessor.h>
#include <clang/Sema/Scope.h>
#include <clang/Sema/Sema.h>

#include <cstdlib>
#include <cstring>
#include <ctime>

namespace cruller {

struct Limits {
  uint64_t stack_bytes;
  uint64_t tokens;
  uint64_t token_bytes;
  uint64_t expression_tokens;
  uint64_t scopes;
  uint64_t struct_members;
  uint64_t designator;
  uint64_t seconds;
  uint64_t log_bytes;
};

class Watch {
public:
  Watch(clang::Sema &sema, Limits limits, llvm::raw_ostream &log)
      : sema(sema), limits(limits), log(log), stack_base(stack_position()), start(thread_seconds()) {}

  void operator()(const clang::Token &token) {
    move_to_last_caret(token);
    // The count moves only for tokens that reach the parser.
    unsigned count = sema.getPreprocessor().getTokenCount();
    bool is_parsed = std::exchange(parser_tokens, count) != count;
    if (auto [what, limit] = has_stopped() ? Excess{} : exceeded(token, is_parsed); what)
      stop(token, what + (" (the limit is " + std::to_string(limit) + ")"));
    if (!has_stopped())
      return;
    sema.getPreprocessor().SetMacroExpansionOnlyInDirectives();
    // A directive reads on until it sees its own end, so that token must stay.
    if (token.isNot(clang::tok::eod) && !token.isAnnotation())
      replace(token, clang::tok::eof);
  }

private:
  static constexpr unsigned MAX_VECTOR = 16;

  // An open bracket. `a + b + c` is parsed in a loop, but makes a deep tree that Clang later walks by
  // recursion, where no token comes by. Its depth is at most the tokens of the expression.
  struct Bracket {
    bool is_initialiser, is_designator;
    // The expression's depth where the bracket opened, and the greatest within it.
    uint64_t at_open, deepest;
  };

  // What has passed its limit, and that limit. The text is null if nothing has.
  using Excess = std::pair<const char *, uint64_t>;

  bool has_stopped() const { return stopped || sema.getDiagnostics().hasFatalErrorOccurred(); }

  void stop(const clang::Token &token, const std::string &reason) {
    clang::DiagnosticsEngine &diagnostics = sema.getDiagnostics();
    unsigned id = diagnostics.getCustomDiagID(clang::DiagnosticsEngine::Fatal, "%0");
    diagnostics.Report(sema.getSourceManager().getExpansionLoc(token.getLocation()), id) << reason;
    stopped = true;
  }

  Excess exceeded(const clang::Token &token, bool is_parsed) {
    if (stack_base - stack_position() > limits.stack_bytes)
      return {"nesting takes too many bytes of stack", limits.stack_bytes};
    if (++tokens > limits.tokens)
      return {"the source expands to too many tokens", limits.tokens};
    if (!token.isAnnotation() && token.getLength() > limits.token_bytes)
      return {"a token has too many bytes", limits.token_bytes};
    if (tokens % 256 == 0 && thread_seconds() - start > limits.seconds)
      return {"parsing takes too many seconds", limits.seconds};
    if (log.tell() > limits.log_bytes)
      sema.getDiagnostics().setIgnoreAllWarnings(true);

    if (!is_parsed) {
      ignore_clangs_own_pragmas(token);
      return {};
    }
    // Each name is looked up through all open scopes, so a long chain of `else if` takes quadratic time.
    if (sema.getCurScope() && sema.getCurScope()->getDepth() > limits.scopes)
      return {"too many scopes are nested", limits.scopes};
    follow_expression(token.getKind());
    if (depth > limits.expression_tokens)
      return {"an expression has too many tokens", limits.expression_tokens};
    // `[n] = x` makes Clang allocate n elements at once.
    if (brackets.back().is_designator && token.is(clang::tok::numeric_constant) && value_of(token) > limits.designator)
      return {"an initialiser's index is too large", limits.designator};
    return check_new_types();
  }

  Excess check_new_types() {
    const auto &types = sema.getASTContext().getTypes();
    for (; checked_types < types.size(); checked_types++) {
      const clang::Type *type = types[checked_types];
      if (auto *vector = llvm::dyn_cast<clang::VectorType>(type); vector && vector->getNumElements() > MAX_VECTOR)
        return {"a vector has too many elements", MAX_VECTOR};
    }
    // Each struct may hold two of the one before, and Clang visits every member of a value that it copies.
    auto *open = llvm::dyn_cast<clang::RecordDecl>(sema.CurContext);
    auto *closed = std::exchange(open_struct, open);
    if (closed && closed != open && closed->isCompleteDefinition() && members(closed) > limits.struct_members)
      return {"a struct has too many members, with those of the structs in it", limits.struct_members};
    return {};
  }

  uint64_t members(const clang::RecordDecl *record) {
    uint64_t count = member_counts.lookup(record);
    if (count > 0)
      return count;
    for (const clang::FieldDecl *field : record->fields()) {
      const clang::RecordDecl *inner = field->getType()->getBaseElementTypeUnsafe()->getAsRecordDecl();
      count += 1 + (inner && !field->isInvalidDecl() ? members(inner) : 0);
    }
    return member_counts[record] = count;
  }

  // These print to the host's stderr, or start another compiler. Without its name, a pragma is ignored.
  void ignore_clangs_own_pragmas(const clang::Token &token) {
    llvm::StringRef name = token.is(clang::tok::identifier) ? token.getIdentifierInfo()->getName() : "";
    if (std::exchange(previous_name, name) == "clang" && (name == "__debug" || name == "module"))
      replace(token, clang::tok::unknown);
  }

  // The lexer has reported `^^` already. It crashes if a later diagnostic has it measure the first of
  // the two, because it then has no preprocessor to report to.
  void move_to_last_caret(const clang::Token &token) {
    if (token.isNot(clang::tok::caret) || !token.getLocation().isFileID())
      return;
    const char *following = sema.getSourceManager().getCharacterData(token.getLocation()) + 1;
    const_cast<clang::Token &>(token).setLocation(token.getLocation().getLocWithOffset(std::strspn(following, "^")));
  }

  uint64_t value_of(const clang::Token &number) {
    return std::strtoull(sema.getPreprocessor().getSpelling(number).c_str(), nullptr, 0);
  }

  static void replace(const clang::Token &token, clang::tok::TokenKind kind) {
    auto &replaced = const_cast<clang::Token &>(token);
    clang::SourceLocation location = token.getLocation();
    replaced.startToken();
    replaced.setKind(kind);
    replaced.setLocation(location);
  }

  void follow_expression(clang::tok::TokenKind kind) {
    namespace tok = clang::tok;
    Bracket &open = brackets.back();
    open.deepest = std::max(open.deepest, ++depth);
    if (kind == tok::l_paren || kind == tok::l_square || kind == tok::l_brace) {
      bool is_initialiser = kind == tok::l_brace && (previous == tok::equal || open.is_initialiser);
      bool is_designator = kind == tok::l_square && open.is_initialiser &&
                           (previous == tok::l_brace || previous == tok::comma);
      brackets.push_back({is_initialiser, is_designator, depth, depth});
    } else if ((kind == tok::r_paren || kind == tok::r_square || kind == tok::r_brace) && brackets.size() > 1) {
      Bracket closed = brackets.pop_back_val();
      brackets.back().deepest = std::max(brackets.back().deepest, closed.deepest);
      // A block adds to no expression, unless brackets hold it, and those will count it.
      depth = kind == tok::r_brace ? brackets.back().at_open : closed.deepest;
    } else if (kind == tok::semi || (kind == tok::comma && open.is_initialiser)) {
      depth = open.at_open;
    }
    previous = kind;
  }

  static uintptr_t stack_position() { return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)); }

  // This is processor time. By the wall clock, a busy or suspended machine would fail a good source.
  static uint64_t thread_seconds() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec;
  }

  clang::Sema &sema;
  Limits limits;
  llvm::raw_ostream &log;
  uintptr_t stack_base;
  uint64_t start;
  bool stopped = false;
  uint64_t tokens = 0, depth = 0;
  unsigned parser_tokens = 0;
  clang::tok::TokenKind previous = clang::tok::unknown;
  llvm::SmallVector<Bracket, 16> brackets{Bracket{}};
  llvm::StringRef previous_name;
  size_t checked_types = 0;
  const clang::RecordDecl *open_struct = nullptr;
  llvm::DenseMap<const clang::RecordDecl *, uint64_t> member_counts;
};

} // namespace cruller
