package shop;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.Objects;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.springframework.asm.ClassReader;
import org.springframework.asm.ClassVisitor;
import org.springframework.asm.FieldVisitor;
import org.springframework.asm.Handle;
import org.springframework.asm.MethodVisitor;
import org.springframework.asm.SpringAsmInfo;
import org.springframework.asm.Type;
import org.springframework.boot.SpringBootVersion;
import org.springframework.core.io.Resource;
import org.springframework.core.io.support.PathMatchingResourcePatternResolver;
import org.springframework.util.ClassUtils;

/** The jars are compiled against one Boot. A method that another lacks would fail only when its line runs. */
class LinkageTest {

    private static final String FOR_ANOTHER_BOOT = SpringBootVersion.getVersion().startsWith("3.")
            ? ".*/(Jackson3.*|OperationsAutoConfiguration\\$WithHealth)"
            : ".*/(Jackson2.*|boot3/.*)";
    private static final String OPTIONAL = "(reactor|kotlinx|org/(reactivestreams|postgresql)|io/micrometer/tracing)/.*";

    private final Set<String> used = new TreeSet<>();

    @Test
    void everyClassMethodAndFieldThatTheLibraryUsesExists() throws IOException {
        for (Resource file :
                new PathMatchingResourcePatternResolver().getResources("classpath*:io/reliableamqp/**/*.class")) {
            ClassReader type = new ClassReader(file.getContentAsByteArray());
            if (!type.getClassName().matches(FOR_ANOTHER_BOOT)) {
                type.accept(new Uses(), 0);
            }
        }

        assertThat(used).hasSizeGreaterThan(500);
        assertThat(used.stream().filter(use -> !exists(use.split(" ", -1)))).isEmpty();
    }

    private static boolean exists(String[] use) {
        try {
            Class<?> owner = ClassUtils.forName(use[0].replace('/', '.'), null);
            return use[1].isEmpty() || membersOf(owner).anyMatch(use[1]::equals);
        } catch (ClassNotFoundException e) {
            return false;
        }
    }

    /** From the class files, since reflection would load every optional class that a signature names. */
    private static Stream<String> membersOf(Class<?> type) {
        Stream.Builder<String> own = Stream.builder();
        try {
            new ClassReader(type.getName())
                    .accept(
                            new ClassVisitor(SpringAsmInfo.ASM_VERSION) {
                                @Override
                                public MethodVisitor visitMethod(int access, String name, String form, String s, String[] e) {
                                    own.add(Modifier.isPrivate(access) ? "" : name + form);
                                    return null;
                                }

                                @Override
                                public FieldVisitor visitField(int access, String name, String form, String s, Object v) {
                                    own.add(Modifier.isPrivate(access) ? "" : name + form);
                                    return null;
                                }
                            },
                            ClassReader.SKIP_CODE);
        } catch (IOException e) {
            throw new IllegalStateException(e);
        }
        return Stream.concat(
                own.build(),
                Stream.concat(Stream.of(type.getSuperclass()), Arrays.stream(type.getInterfaces()))
                        .filter(Objects::nonNull)
                        .flatMap(LinkageTest::membersOf));
    }

    private void use(String owner, String member) {
        if (!owner.matches("(\\[|javax?/|io/reliableamqp/).*") && !owner.matches(OPTIONAL)) {
            used.add(owner + " " + member);
        }
    }

    private final class Uses extends ClassVisitor {
        Uses() {
            super(SpringAsmInfo.ASM_VERSION);
        }

        @Override
        public void visit(int version, int access, String name, String signature, String parent, String[] interfaces) {
            Stream.concat(Stream.of(parent), Stream.of(interfaces)).forEach(each -> use(each, ""));
        }

        @Override
        public MethodVisitor visitMethod(int access, String method, String descriptor, String signature, String[] thrown) {
            return new MethodVisitor(api) {
                @Override
                public void visitMethodInsn(int code, String owner, String name, String form, boolean ofInterface) {
                    use(owner, name + form);
                }

                @Override
                public void visitFieldInsn(int code, String owner, String name, String form) {
                    use(owner, name + form);
                }

                @Override
                public void visitTypeInsn(int code, String type) {
                    use(type, "");
                }

                @Override
                public void visitLdcInsn(Object constant) {
                    if (constant instanceof Type type && type.getSort() == Type.OBJECT) {
                        use(type.getInternalName(), "");
                    } else if (constant instanceof Handle target) {
                        use(target.getOwner(), target.getName() + target.getDesc());
                    }
                }

                @Override
                public void visitInvokeDynamicInsn(String name, String form, Handle factory, Object... arguments) {
                    Stream.of(arguments).forEach(this::visitLdcInsn);
                }
            };
        }
    }
}
