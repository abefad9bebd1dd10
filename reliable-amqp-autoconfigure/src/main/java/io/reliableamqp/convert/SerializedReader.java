package io.reliableamqp.convert;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InvalidObjectException;
import java.io.ObjectInputFilter;
import java.io.ObjectInputStream;
import java.io.ObjectStreamClass;
import java.io.Serializable;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.Collection;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.Map;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import org.springframework.amqp.support.converter.MessageConversionException;
import org.springframework.beans.BeanUtils;
import org.springframework.core.NestedExceptionUtils;
import org.springframework.core.ResolvableType;
import org.springframework.util.ClassUtils;

/** Reads a Java-serialized body that holds only a declared type's own classes, and the JDK's values and collections. */
final class SerializedReader {
    private static final int MAX_DEPTH = 32;
    private static final int MAX_OBJECTS = 1_000_000;
    private static final int MAX_BYTES = 16 << 20;

    /** By name, so that a refused class is never loaded. No class here does I/O or calls a method that the body names. */
    private static final Pattern JDK = Pattern.compile("""
            java\\.lang\\.(Object|String|Boolean|Character|Number|Byte|Short|Integer|Long|Float|Double|Enum
                |Comparable|CharSequence|StringBuilder|StringBuffer)
            |java\\.io\\.Serializable
            |java\\.math\\.(BigInteger|BigDecimal|RoundingMode)
            |java\\.time\\.\\w+
            |java\\.sql\\.(Date|Time|Timestamp)
            |java\\.net\\.URI
            |java\\.util\\.(UUID|Date|Locale|Currency|BitSet|ArrayList|LinkedList|ArrayDeque|Vector|Hashtable|Properties
                |(Hash|LinkedHash|Tree)(Map|Set)|EnumMap|EnumSet\\$SerializationProxy|CollSer|Arrays\\$ArrayList
                |Collections\\$((Empty|Singleton|Unmodifiable|Synchronized)\\w+|ReverseComparator))
            |java\\.util\\.concurrent\\.(CopyOnWriteArray(List|Set)|ConcurrentHashMap(\\$Segment)?|ConcurrentSkipList(Map|Set)
                |atomic\\.Atomic(Integer|Long|Boolean)
                |locks\\.(ReentrantLock(\\$(Nonfair)?Sync)?|Abstract(Queued|Ownable)Synchronizer))
            """, Pattern.COMMENTS);

    private static final Pattern ARRAY = Pattern.compile("\\[+(?:[ZBCSIJFD]|L(.+);)");

    private final ResolvableType type;
    private final Map<String, Class<?>> own = new HashMap<>();

    SerializedReader(ResolvableType type) {
        this.type = type;
        admit(type, 0);
    }

    /** The class with its type arguments, superclasses, fields and, if it is sealed, subclasses. */
    private void admit(ResolvableType declared, int nesting) {
        if (declared.isArray()) {
            admit(declared.getComponentType(), nesting);
            return;
        }
        // A bound such as T extends Comparable<T> has no end.
        if (nesting < 8) {
            for (ResolvableType argument : declared.getGenerics()) {
                admit(argument, nesting + 1);
            }
        }
        Class<?> raw = declared.toClass();
        boolean ofJdk = raw.getClassLoader() == null || raw.getClassLoader() == ClassLoader.getPlatformClassLoader();
        if ((ofJdk && !raw.isEnum()) || own.put(raw.getName(), raw) != null || raw.isEnum()) {
            return;
        }
        ResolvableType plain = ResolvableType.forClass(raw);
        if (Serializable.class.isAssignableFrom(raw)) {
            admit(plain.getSuperType(), 0);
            for (Field field : raw.getDeclaredFields()) {
                if (!Modifier.isStatic(field.getModifiers()) && !Modifier.isTransient(field.getModifiers())) {
                    admit(ResolvableType.forField(field), 0);
                }
            }
        }
        if (raw.isSealed()) {
            for (Class<?> permitted : raw.getPermittedSubclasses()) {
                admit(ResolvableType.forClass(permitted), 0);
            }
        }
    }

    @Nullable
    Object read(byte[] body) {
        Object value;
        try (ObjectInputStream in = new Input(body)) {
            value = in.readObject();
        } catch (IOException | ClassNotFoundException | RuntimeException | StackOverflowError e) {
            throw refusal(NestedExceptionUtils.getMostSpecificCause(e).toString(), e);
        }
        // The caller converts between simple values, as from an Integer to a long.
        if (value != null
                && !(BeanUtils.isSimpleValueType(value.getClass()) && BeanUtils.isSimpleValueType(type.toClass()))) {
            checkFit(value, type);
        }
        return value;
    }

    /** Generics are erased, so nothing else would keep a String out of a {@code List<Order>}. */
    private void checkFit(@Nullable Object value, ResolvableType expected) {
        if (value == null || expected.toClass() == Object.class) {
            return;
        }
        if (!ClassUtils.isAssignableValue(expected.toClass(), value)) {
            throw refusal("it has a " + value.getClass().getName() + " where " + expected + " is declared", null);
        }
        if (value instanceof Collection<?> items) {
            ResolvableType item = expected.asCollection().getGeneric();
            items.forEach(each -> checkFit(each, item));
        } else if (value instanceof Map<?, ?> map) {
            ResolvableType entry = expected.asMap();
            map.forEach((key, each) -> {
                checkFit(key, entry.getGeneric(0));
                checkFit(each, entry.getGeneric(1));
            });
        }
    }

    private MessageConversionException refusal(String why, @Nullable Throwable cause) {
        String text = "The body is a serialized Java object that cannot be read as " + type + ": " + why
                + ". Send it as JSON (reliable-amqp.json: true), declare the type that is sent, or declare a"
                + " MessageConverter bean that allows its class.";
        return cause == null ? new MessageConversionException(text) : new MessageConversionException(text, cause);
    }

    private final class Input extends ObjectInputStream {
        private final IdentityHashMap<Object, Long> unfoldedSizes = new IdentityHashMap<>();
        private long arrayRoom;

        Input(byte[] body) throws IOException {
            super(new ByteArrayInputStream(body));
            // An element takes a byte at least, and a hash table has up to eight places for each.
            arrayRoom = 1024 + 8L * body.length;
            ObjectInputFilter ofJvm = getObjectInputFilter();
            setObjectInputFilter(ObjectInputFilter.merge(this::checkLimits, ofJvm));
            enableResolveObject(true);
            if (body.length > MAX_BYTES) {
                throw new InvalidObjectException("it is larger than " + (MAX_BYTES >> 20) + " MiB");
            }
        }

        private ObjectInputFilter.Status checkLimits(ObjectInputFilter.FilterInfo next) {
            arrayRoom -= Math.max(0, next.arrayLength());
            if (next.depth() > MAX_DEPTH || next.references() > MAX_OBJECTS || arrayRoom < 0) {
                // The stream makes this the cause of its refusal, where REJECTED would name no limit.
                throw new IllegalStateException("it is nested deeper than " + MAX_DEPTH + ", has more than "
                        + MAX_OBJECTS + " objects, or declares arrays that it does not hold");
            }
            return ObjectInputFilter.Status.UNDECIDED;
        }

        /** A filter sees a class only once it is loaded, so names are checked here. */
        @Override
        protected Class<?> resolveClass(ObjectStreamClass described) throws IOException, ClassNotFoundException {
            var array = ARRAY.matcher(described.getName());
            String name = array.matches() ? array.group(1) : described.getName();
            Class<?> declared = own.get(name);
            if (name != null && declared == null && !JDK.matcher(name).matches()) {
                throw new InvalidObjectException(name + " is no part of that type, and is unsafe to read");
            }
            return Class.forName(
                    described.getName(),
                    false,
                    declared != null ? declared.getClassLoader() : ClassLoader.getPlatformClassLoader());
        }

        @Override
        protected Class<?> resolveProxyClass(String[] interfaces) throws IOException {
            throw new InvalidObjectException("it has a proxy, which is unsafe to read");
        }

        /** Collections that share their parts can be small on the wire, and take years to hash. */
        @Override
        protected Object resolveObject(Object value) throws IOException {
            long size = value instanceof Map<?, ?> map
                    ? unfoldedSize(map.keySet()) + unfoldedSize(map.values())
                    : value instanceof Collection<?> items ? unfoldedSize(items) : 0;
            if (size > MAX_OBJECTS) {
                throw new InvalidObjectException("its collections hold more than " + MAX_OBJECTS + " objects");
            }
            if (size > 0) {
                unfoldedSizes.put(value, size);
            }
            return value;
        }

        private long unfoldedSize(Collection<?> items) {
            return items.stream()
                    .mapToLong(item -> 1 + unfoldedSizes.getOrDefault(item, 0L))
                    .sum();
        }
    }
}
