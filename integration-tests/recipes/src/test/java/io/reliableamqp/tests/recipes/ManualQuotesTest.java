package io.reliableamqp.tests.recipes;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** A code block with a title quotes the tested file of that name. */
class ManualQuotesTest {

    private static final Path ROOT = Path.of("../..");
    private static final Pattern BLOCK = Pattern.compile("(?s)```\\w+(?: title=\"(\\S+)\")?\n(.*?)```");

    private static List<Path> filesUnder(String folder) throws IOException {
        try (Stream<Path> all = Files.walk(ROOT.resolve(folder))) {
            return all.filter(Files::isRegularFile).toList();
        }
    }

    /** The formatter and the page wrap lines differently. */
    private static String withoutSpace(String code) {
        return code.replaceAll("\\s", "");
    }

    @Test
    void everyRecipeAndEveryOtherQuoteIsTheCodeThatIsTested() throws IOException {
        List<Path> sources = new ArrayList<>(filesUnder("integration-tests/recipes/src"));
        sources.addAll(filesUnder("integration-tests/kotlin/src"));
        int quotes = 0;
        for (Path page : filesUnder("docs")) {
            String text = page.toString().endsWith(".md") ? Files.readString(page) : "";
            for (MatchResult block : BLOCK.matcher(text).results().toList()) {
                String title = block.group(1);
                if (title != null || page.endsWith("recipes.md")) {
                    List<Path> named = sources.stream()
                            .filter(file -> title != null && file.endsWith(title))
                            .toList();
                    assertThat(named)
                            .as("the file that %s quotes in%n%s", page, block.group())
                            .hasSize(1);
                    assertThat(withoutSpace(Files.readString(named.get(0))))
                            .as("%s, which %s quotes", title, page)
                            .contains(withoutSpace(block.group(2)));
                    quotes++;
                }
            }
        }
        assertThat(quotes).isGreaterThan(15);
    }
}
